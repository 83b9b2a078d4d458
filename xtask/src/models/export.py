"""Prints today's genai-prices data as JSON: for each provider, each model's window and rates."""

import datetime
import json

from genai_prices.data import providers

NOON = datetime.datetime.now(datetime.timezone.utc).replace(hour=12)
RATES = ["input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok", "web_searches_kcount"]


def describe(model):
    prices = model.get_prices(NOON)
    rates = {name: getattr(prices, name, None) for name in RATES}
    row = {name: float(getattr(rate, "base", rate)) for name, rate in rates.items() if rate is not None}
    tiers = [getattr(rates[name], "tiers", None) for name in RATES[:2]]
    if all(tiers):
        row["long_prompt"] = [tiers[0][0].start, float(tiers[0][0].price), float(tiers[1][0].price)]
    return {"id": model.id, "context_window": model.context_window, **row}


print(json.dumps({it.id: [describe(model) for model in it.models if not model.deprecated] for it in providers}))
