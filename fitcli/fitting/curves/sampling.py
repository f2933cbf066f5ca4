from fitcli.fitting.curves.search import sample_of

__all__ = ["sample_of"]
