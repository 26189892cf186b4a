"""`worldsim eval`."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from itertools import pairwise

import torch

from worldsim.cli.actors import named_policy
from worldsim.cli.envs import SCORING_ENVS, named_envs
from worldsim.cli.output import describe, report
from worldsim.policy.evaluation import families_of, in_turn, play, summary
from worldsim.policy.ranking import Place, choose_measure, rank


def run(args: Namespace) -> None:
    policies = {name: named_policy(name) for name in args.policies}
    with closing(named_envs(args, min(SCORING_ENVS, args.episodes))) as envs:
        torch.set_num_threads(1)  # After a world has taken its threads; the policy needs just one.
        for policy in policies.values():
            policy.for_env(envs)  # One that does not suit is refused before the others have played.
        starts = in_turn(families_of(envs), args.episodes)
        runs = {name: play(policy, envs, starts, args.seed) for name, policy in policies.items()}
    results = {name: summary(outcomes) for name, outcomes in runs.items()}
    result = results[args.policies[0]]
    lines = [describe(name, each) for name, each in results.items()]
    if len(runs) > 1:
        # A learned reward usually pays for progress, so its best step means little.
        measure = args.by or choose_measure(runs.values(), "best_reward" if args.env else "return")
        places = rank(runs, measure)
        result = {
            "policies": results,
            "ranked_by": measure,
            "ranking": [asdict(place) for place in places],
            "cannot_tell_apart": _ties(places),
        }
        lines += _ranking_lines(places, measure)
    if not args.env:
        lines.append("This is imagined success, as the learned reward judges it.")
    report(args, result, "\n".join(lines))


def _ties(places: Sequence[Place]) -> list[tuple[str, str]]:
    return [
        (place.policy, below.policy)
        for place, below in pairwise(places)
        if place.lead and not place.lead.sign
    ]


def _ranking_lines(places: Sequence[Place], measure: str) -> list[str]:
    width = max(len(place.policy) for place in places)
    return [
        f"Ranked by {measure.replace('_', ' ')}, from the same starts, with 95% intervals:",
        *(
            f"{number:>3}. {place.policy:<{width}}  {place.score:.3f}"
            + (f", ahead of the next by {place.lead:.3f}" if place.lead else "")
            for number, place in enumerate(places, 1)
        ),
        *(f"These episodes cannot tell {a} from {b}." for a, b in _ties(places)),
    ]
