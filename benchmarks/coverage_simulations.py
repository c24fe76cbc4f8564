"""The coverage study's simulations. Each function returns a table, as a list of rows."""

from collections import defaultdict

import numpy as np
import polars as pl
from coverage_data import entries, leaderboard, shared_shocks, to_frame, to_table
from coverage_peers import betting_rejects, certify, mapie_betting_bounds
from scipy import stats
from scipy.signal import lfilter

from iclgauge.core import registry
from iclgauge.core.assessment import Scored
from iclgauge.core.comparisons import compare, rank
from iclgauge.settings.scoring import ScoringSettings
from iclgauge.stats.certificate import mean_upper
from iclgauge.stats.monitoring import check_periods, check_units

DELTA, RUNS, DEFAULT_CUTOFFS = 0.05, 1000, 12
# Each law's cap. With None it is the largest loss seen, and the truth is the whole mean.
LAWS = {
    "Uniform": (stats.uniform(), 1.0),
    "Beta(20, 60)": (stats.beta(20, 60), 1.0),
    "0 or 1, rate 0.1": (stats.bernoulli(0.1), 1.0),
    "Squared normal, no cap": (stats.chi2(1), None),
    "Log-normal, sigma 0.5, no cap": (stats.lognorm(0.5), None),
    "Log-normal, sigma 2, no cap": (stats.lognorm(2), None),
}


def percent(flags):
    return round(100 * float(np.mean(flags)), 1)


def certificates(first):
    rng, rows = np.random.default_rng(0), []
    for name, (law, cap) in LAWS.items():
        for units in (50, 400):
            losses = law.rvs((RUNS, units), random_state=rng).astype(float)
            caps = losses.max(axis=1) if cap is None else np.full(RUNS, cap)
            shares = losses / caps[:, None]
            bounds = {
                "": np.array([mean_upper(each, DELTA, cap) for each in losses]),
                "MAPIE: ": caps * mapie_betting_bounds(shares, DELTA),
            }
            if first:
                bounds["First release: "] = caps * first.betting_bounds(shares, DELTA)
            rows.append({"Loss": name, "Units": units})
            for who, found in bounds.items():
                rows[-1][f"{who}misses, %"] = percent(found < law.mean())
                rows[-1][f"{who}bound / mean"] = np.median(found) / law.mean()
    return rows


def mapie_halves(_):
    """Tell a fault in the way that MAPIE is called from one in its formula."""
    shares = np.random.default_rng(0).random((RUNS, 400))
    mapie = mapie_betting_bounds(shares, DELTA) < 0.5
    whole, halves = (betting_rejects(shares, 0.5, DELTA, parts) for parts in (1, 2))
    return [
        {"Test": name, "Misses, %": percent(own), "Same verdict as MAPIE, %": percent(own == mapie)}
        for name, own in (("MAPIE", mapie), ("Two halves", halves), ("As published", whole))
    ]


def shocks(first):
    rows = []
    for count in (3, 6, 12, 20, 50):
        rng, found = np.random.default_rng(count), defaultdict(list)
        labels = np.indices((500, count)).reshape(2, -1)
        table = to_table(*labels, np.zeros((500 * count, 8)))
        following = np.mean(shared_shocks(rng, 500, 4000) ** 2, axis=(0, 2))
        for run in range(10 * RUNS if count == DEFAULT_CUTOFFS else RUNS):
            a, b = (shared_shocks(rng, 500, count).reshape(-1, 8) for _ in "ab")
            if run < RUNS:
                upper = leaderboard(table, "squared", a=a).next_period.upper
                found["Next above the bound, %"].append(np.mean(following > upper))
            found["False lead, %"].append(_ahead(table, a=a, b=b) is not None)
            found["Power, %"].append(_ahead(table, a=a, b=1.2 * b) == "a")
            if first and run < 100:
                y = np.random.default_rng(run).normal(size=a.shape)
                result = first.certify(to_frame(*labels, y=y, a=y + a, b=y + b))
                upper = result["certificate"]["risk_upper"]
                found["First release: next above, %"].append(np.mean(following > upper))
                found["First release: false lead, %"].append(bool(result["ranking"]))
        rows.append({"Cutoffs": count} | {name: percent(own) for name, own in found.items()})
    return rows


def _ahead(table, **points):
    return _comparisons(table, **points)[0].ahead


def _comparisons(table, **points):
    """The leaderboard's pairs, the top two first, without the time that bounds would take."""
    metric, settings = registry.metric("squared"), ScoringSettings()
    scored = {name: Scored(table, own, metric, settings) for name, own in entries(**points).items()}
    return compare(table, rank(table, scored), metric, DELTA)


def hard_cases(_):
    """Equal models whose errors are unrelated: a persistent error, and the winner among many."""
    rows, following = [], 0.7 + 0.3 * np.random.default_rng(0).normal(size=20_000) ** 2
    for count in (6, 12, 50):
        rng, leads, above = np.random.default_rng(count), [], []
        table = to_table(np.zeros(count, int), np.arange(count), np.zeros((count, 1)))
        for _ in range(RUNS):
            runs = [np.sqrt(_drifting(rng, phi, 2, count)) for phi in (0.5, 0.8)]
            leads.append([_ahead(table, a=a, b=b) is not None for a, b in runs])
        for _ in range(RUNS // 2):
            losses = 0.7 + 0.3 * rng.normal(size=(5, count)) ** 2
            board = leaderboard(table, "mae", **dict(zip("abcde", losses, strict=True)))
            above.append(np.mean(following > board.next_period.upper))
        names = ["False lead at autocorrelation 0.5, %", "At 0.8, %"]
        names.append("Best of five: next above the bound, %")
        found = map(percent, [*np.transpose(leads), above])
        rows.append({"Cutoffs": count} | dict(zip(names, found, strict=True)))
    return rows


def six_equal_models(_):
    """Persistent errors give every pair a chance of a false lead."""
    rows = []
    for count in (6, 12, 50):
        rng, row = np.random.default_rng(count), {"Cutoffs": count}
        table = to_table(np.zeros(count, int), np.arange(count), np.zeros((count, 1)))
        for phi in (0, 0.5, 0.8):
            runs = (np.sqrt(_drifting(rng, phi, 6, count)) for _ in range(RUNS))
            found = [_comparisons(table, **dict(zip("abcdef", run, strict=True))) for run in runs]
            ahead = np.array([[each.ahead is not None for each in pairs] for pairs in found])
            row[f"Autocorrelation {phi:g}"] = f"{percent(ahead.any(1))} ({percent(ahead[:, 0])})"
        rows.append(row)
    return rows


def _drifting(rng, phi, runs, periods):
    """[run, period] losses exp(0.2 N), whose logarithms have autocorrelation `phi`."""
    noise = rng.normal(size=(runs, 50 + periods))
    return np.exp(0.2 * lfilter([np.sqrt(1 - phi**2)], [1, -phi], noise)[:, 50:])


def awkward_tables(first):
    def dependent_rows(version):
        rng, called, false = np.random.default_rng(0), [], []
        for _ in range(200):
            errors = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.normal(size=2100))[100:]
            found = version(pl.DataFrame({"loss": errors**2}), cap=16.0)["certificate"]
            called.append(found["kind"] == "guarantee")
            false.append(found["risk_upper"] < 1)  # The cap takes 0.0001 off this mean.
        return f"`guarantee` in {percent(called):g}%; below the mean in {percent(false):g}%"

    def one_series(version):
        actual, errors = np.random.default_rng(0).normal(size=(2, 3, 8))
        result = version(to_frame(np.zeros(3, int), np.arange(3), y=actual, a=actual + errors))
        if result is None:
            return "refused"
        return "a next-period bound" if result.get("next_period") else "no next-period bound"

    cases = {
        "2,000 rows of AR(0.9) errors, no unit column, a cap of 16": dependent_rows,
        "One series, 3 cutoffs": one_series,
    }
    return [
        {"Table": name, "Result": case(certify), "First release": first and case(first.certify)}
        for name, case in cases.items()
    ]


def monitor_periods(_):
    rows = []
    changes = {
        "False alarm in 12 new periods, %": np.ones(12),
        "Doubling caught within 3, %": np.full(3, 2),
        "The same, from the 7th new period, %": np.repeat([1, 2], [6, 3]),
    }
    for old, phi in ((3, 0), (6, 0), (12, 0), (30, 0), (6, 0.5), (12, 0.5), (12, 0.8)):
        runs = _drifting(np.random.default_rng(old), phi, 2 * RUNS, old + 12)
        rows.append({"Old periods": old, "Autocorrelation": f"{phi:g}"})
        for name, factors in changes.items():
            checks = [check_periods(run[:old], factors * run[old:][: len(factors)]) for run in runs]
            start = np.argmax(factors)  # An alarm before the change has caught nothing.
            rows[-1][name] = percent(
                [c.verdict == "broken" and c.broke_at >= start for c in checks]
            )
    return rows


def monitor_rows(_):
    rng, rows = np.random.default_rng(0), []
    for rate in (0.1, 0.12, 0.15, 0.2):
        runs = 1.0 * (rng.random((500, 50, 100)) < rate)
        checks = [check_units(list(run), 0.1, 1.0, cap_observed=False) for run in runs]
        at = np.array([np.inf if c.broke_at is None else c.broke_at for c in checks])
        broken = {f"Broken by {100 * k:,} rows, %": percent(at < k) for k in (1, 5, 50)}
        rows.append({"True error rate": f"{rate:.0%}"} | broken)
    return rows
