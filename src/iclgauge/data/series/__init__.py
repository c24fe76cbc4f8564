"""The user's series, from tables or arrays, as splits to audit or as prompts to forecast from."""

from iclgauge.data.series.prompts import Prompts, latest_prompts
from iclgauge.data.series.splitting import series_splits

__all__ = ["Prompts", "latest_prompts", "series_splits"]
