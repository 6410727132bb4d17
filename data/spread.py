"""How evenly cells serve their users. On a few numbers, NumPy costs more than a step of the twin."""


def balance(mbps: list[float], on_share: list[float]) -> tuple[float, float]:
    """T_min and T_std. A cell that served nobody counts as 0, unless it was mostly off."""
    counted = [rate for rate, on in zip(mbps, on_share, strict=True) if rate or on >= 0.5] or [0.0]
    mean = sum(counted) / len(counted)
    return min(counted), (sum([(rate - mean) ** 2 for rate in counted]) / len(counted)) ** 0.5
