"""The commit log: what a commit holds, how it is made, and the state that commits add up to."""
