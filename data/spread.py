"""A statistic that is taken at every step."""


def deviation(numbers: list[float]) -> float:
    """The population's standard deviation. On a few numbers, NumPy's costs more than a step of the twin."""
    mean = sum(numbers) / len(numbers)
    return (sum([(number - mean) ** 2 for number in numbers]) / len(numbers)) ** 0.5
