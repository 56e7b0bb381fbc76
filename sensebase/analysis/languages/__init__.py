"""How alike languages are to a model, and the family trees that follow (Singh et al. 2019)."""
