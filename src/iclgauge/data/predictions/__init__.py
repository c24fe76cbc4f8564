"""Tables of any model's predictions or losses, as losses by unit and step."""

from iclgauge.data.predictions.reading import Predictions, read_predictions

__all__ = ["Predictions", "read_predictions"]
