from fitcli.fitting.curves.minimum import robust_scale

__all__ = ["robust_scale"]
