from fitcli.formula.curve_parser import column_notices, curve_expression, curve_name, log_dose_advice

__all__ = ["column_notices", "curve_expression", "curve_name", "log_dose_advice"]
