"""The defaults that `--help` shows. They are apart so that it need not load the rest."""

DEFAULT_STORE = "sensebase-store"
STORE_VARIABLE = "SENSEBASE_STORE"
PLOTTED_USES = 2000
