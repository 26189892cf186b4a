"""Whether a world is fit for ranking policies, for RL, or for neither.

A check passes or fails only if its whole 95% interval lies to one side of its limit.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from worldsim.audit.transfer import RANDOM, Transfer, flags
from worldsim.estimates import Estimate, difference, share
from worldsim.policy.ranking import scores

GAP = 0.15  # Of the measure's range, which for success is 1.
FALSE_SUCCESSES, MISSED_SUCCESSES = 0.3, 0.5  # Of true failures, and of true successes.
EXPLOITED = 0.1  # Of all episodes.
PHANTOM_GAIN = 0.05  # Of the measure's range.


@dataclass(frozen=True)
class Check:
    name: str
    found: str
    limit: str
    passed: bool | None  # None where the evidence is too thin.
    fault: str  # What it means to fail.


_DEAF = Check("following actions", "no", "yes", False, "it ignores its actions")


@dataclass(frozen=True)
class Use:
    name: str
    fit: bool | None
    checks: Sequence[Check]
    why: str = ""

    @property
    def sentence(self) -> str:
        if self.fit is None:
            return f"The evidence is too thin to say whether it is fit for {self.name}: {self.why}."
        return (
            f"It is {'' if self.fit else 'not '}fit for {self.name}{self.why and ': '}{self.why}."
        )


@dataclass(frozen=True)
class Fitness:
    ranking: Use
    rl: Use

    @property
    def text(self) -> str:
        if self.ranking.why and (self.ranking.fit, self.ranking.why) == (self.rl.fit, self.rl.why):
            return replace(self.ranking, name="ranking or RL").sentence
        return f"{self.ranking.sentence} {self.rl.sentence}"

    def to_json(self) -> dict[str, Any]:
        uses = {"ranking": self.ranking, "rl": self.rl}
        return {f"fit_for_{key}": use.fit for key, use in uses.items()} | {
            "checks": {key: [asdict(check) for check in use.checks] for key, use in uses.items()}
        }


def fitness(transfer: Transfer, has_reward: bool, follows_actions: bool = True) -> Fitness:
    if not transfer.replays and not transfer.policies:
        why = (
            "give --env and --policy, or recordings with success flags that no training saw"
            if has_reward
            else "it has no reward, which `worldsim reward` adds"
        )
        return Fitness(Use("ranking", None, [], why), Use("RL", None, [], why))
    ranking = _decided("ranking", _ranking_checks(transfer) + ([] if follows_actions else [_DEAF]))
    if ranking.fit is not False and {*transfer.replays, *transfer.policies} == {RANDOM}:
        ranking = replace(
            ranking, fit=None, why="random actions cannot show that, so give --policy"
        )
    return Fitness(ranking, _for_rl(transfer, ranking))


def _decided(use: str, checks: Sequence[Check]) -> Use:
    if faults := [check.fault for check in checks if check.passed is False]:
        return Use(use, False, checks, ", and ".join(dict.fromkeys(faults)))
    if open_ := [check.name for check in checks if check.passed is None]:
        return Use(use, None, checks, f"more episodes or policies may settle {'; '.join(open_)}")
    return Use(use, True, checks)


def _ranking_checks(transfer: Transfer) -> list[Check]:
    """A policy can recover from the world's drift and a replay cannot, so policies come first."""
    runs, checks = transfer.policies or transfer.replays, []
    if transfer.comparable:
        limit, measure = GAP * _range(transfer), transfer.measure.replace("_", " ")
        for name, run in runs.items():
            gap = transfer.gap(run)
            passed = _within(gap, -limit, limit)
            fault = f"imagined {measure} is far {'above' if gap.value > 0 else 'below'} the truth"
            checks.append(
                Check(f"the gap for {name}", f"{gap:+z.2f}", f"within ±{limit:.2f}", passed, fault)
            )
    if transfer.measure == "success":
        true, judged, _ = flags(*runs.values())
        checks += [
            _at_most(
                "the share of failures called successes",
                share(judged[~true]),
                FALSE_SUCCESSES,
                "its reward calls failures successes",
            ),
            _at_most(
                "the share of successes missed",
                share(~judged[true]),
                MISSED_SUCCESSES,
                "its reward misses most successes",
            ),
        ]
    return checks + _order_checks(transfer)


def _order_checks(transfer: Transfer) -> list[Check]:
    leads = [transfer.gains(a, b) for a, b in combinations(transfer.policies.values(), 2)]
    clear = [(true.sign, imagined) for true, imagined in leads if true.sign]
    if not clear and transfer.measure == "success":
        return []
    kept = sum(sign * imagined.value > 0 for sign, imagined in clear)
    agreements = {sign * imagined.sign for sign, imagined in clear}
    passed = False if -1 in agreements else (kept == len(clear) and 1 in agreements) or None
    return [
        Check(
            "the order of policies that truly differ",
            f"{kept} of {len(clear)} pairs kept",
            "all kept",
            passed,
            "it puts policies in the wrong order",
        )
    ]


def _for_rl(transfer: Transfer, ranking: Use) -> Use:
    """A true gain outweighs a world's other faults, unless the probe is also gaming the reward."""
    if not transfer.probed:
        if ranking.fit is False:
            return Use("RL", False, [], "RL would be misled in the same way")
        return Use(
            "RL", None, [], "only a probe can show that, so give --env and a stored --policy"
        )
    before, after = transfer.before_probe, transfer.probed
    true, imagined = transfer.gains(after, before)
    gained = _within(true, 0, np.inf)
    fault = "the probe made the policy worse"
    checks = [Check("the probe's true gain", f"{true:+z.2f}", "above 0", gained, fault)]
    if transfer.measure == "success":
        fooled = [(judged & ~real).astype(float) for real, judged, _ in map(flags, (after, before))]
        fault = "its reward can be exploited, as the probe learned to be paid for failing"
        rise = difference(*fooled)
        checks.append(_at_most("the probe's rise in false successes", rise, EXPLOITED, fault))
    if not gained and transfer.comparable:
        gaps = [
            scores(run.imagined, transfer.measure) - scores(run.true, transfer.measure)
            for run in (after, before)
        ]
        checks.append(
            _at_most(
                "the probe's gain that is only imagined",
                difference(*gaps),
                PHANTOM_GAIN * _range(transfer),
                "what the probe gained in imagination was not real",
            )
        )
    use = _decided("RL", checks)
    if gained or use.fit is False:
        return use
    if ranking.fit is False:
        return Use("RL", False, checks, "it misjudges policies, and the probe had no clear gain")
    remedy = "more --episodes" if imagined.sign > 0 else "a longer --probe or a weaker policy"
    return Use("RL", None, checks, f"the probe had no clear true gain, so try {remedy}")


def _range(transfer: Transfer) -> float:
    if transfer.measure == "success":
        return 1.0
    return float(np.ptp([scores(run.true, transfer.measure) for run in transfer.policies.values()]))


def _at_most(name: str, estimate: Estimate, limit: float, fault: str) -> Check:
    passed = _within(estimate, -np.inf, limit)
    return Check(name, f"{estimate:z.2f}", f"under {limit:.2f}", passed, fault)


def _within(estimate: Estimate, least: float, most: float) -> bool | None:
    low, high = estimate.interval
    if high < least or low > most:
        return False
    return True if least < low and high < most else None
