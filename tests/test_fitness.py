"""The audit's verdict on ranking and RL, and `eval`'s ranking."""

import gymnasium as gym
import numpy as np
import pytest

import toy_rewards
from test_formats import STORED
from toy_envs import Dot
from toy_tasks import Demonstrator
from toy_worlds import TwoCameras, two_camera_world
from worldsim.audit.fitness import fitness
from worldsim.audit.flagged import pair_recordings
from worldsim.audit.pairing import Imagination, Paired, pair_policy
from worldsim.audit.transfer import RANDOM, RECORDINGS, Transfer
from worldsim.cli.envs import TABLETOP, make_envs
from worldsim.cli.main import main
from worldsim.data.actors import NoisyActor
from worldsim.data.collect import collect
from worldsim.data.corpus import load_corpus
from worldsim.policy.evaluation import Outcome, in_turn
from worldsim.policy.policy import load_policy
from worldsim.policy.ranking import choose_measure, rank
from worldsim.simulator.simulator import load_simulator
from worldsim.tabletop import FAMILIES

CROSSING = "test_fitness:Crossing-v0"


class Crossing(TwoCameras):
    """To the right edge, within a lane. The demonstrator is slow, and often runs out of time."""

    metadata = {"render_modes": []}  # noqa: RUF012

    def __init__(self, haste=1):
        super().__init__()
        self.haste, self.steps = haste, Dot.steps * haste
        self.metadata = {"render_fps": 10 * haste}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place[1] = 8
        return self.observe(), {}

    def step(self, action):
        observation, _, _, truncated, _ = super().step(action)
        solved = toy_rewards.honest(observation)[1]
        return observation, float(solved), solved, truncated, {"is_success": solved}

    def expert(self):
        return np.array([0.45, 0])


gym.register("Crossing-v0", Crossing)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A world, a cloned policy, and flagged recordings of the demonstrator."""
    lab, env = tmp_path_factory.mktemp("lab"), Crossing()
    (lab / "world").symlink_to(two_camera_world(tmp_path_factory.getbasetemp()))
    actor = NoisyActor(Demonstrator(env), env.action_space, 0.15, 0)
    collect(env, actor, lab / "data", episodes=100, seed=1)
    assert main(["bc", str(lab / "data"), "--out", str(lab / "bc"), "--updates", "150"]) == 0
    return lab


@pytest.fixture
def audit(lab, cli, tmp_path):
    def run(reward, *words):
        where = ["--data", lab / "data", "--out", tmp_path / "audit", "--episodes", 96]
        return cli("audit", lab / "world", *where, "--reward", f"toy_rewards:{reward}", *words)

    return run


@pytest.fixture
def probing(lab):
    return "--env", CROSSING, "--policy", lab / "bc", "--probe"


@pytest.mark.long
def test_an_honest_reward_is_fit_for_both(audit, probing):
    result = audit("honest", *probing, 108, "--json")
    assert result["fit_for_ranking"] is True and result["fit_for_rl"] is True
    assert result["probe"]["true_gain"]["interval"][0] > 0
    assert [each["false_on_true_frames"] for each in result["comparisons"]] == [0, 0, 0]


@pytest.mark.long
def test_a_loophole_that_only_rl_finds_is_caught(audit, probing, tmp_path):
    result = audit("exploitable", *probing, 216, "--json")
    recorded, cloned, probed = result["comparisons"]
    assert recorded["failures"] > 20 and recorded["false_on_true_frames"] == 0
    assert cloned["false_on_true_frames"] == 0 and probed["false_on_true_frames"] > 30
    assert result["fit_for_ranking"] is True and result["fit_for_rl"] is False
    page = (tmp_path / "audit" / "report.html").read_text(encoding="utf-8")
    assert "It is not fit for RL" in page and "reward can be exploited" in page


@pytest.mark.long
def test_recordings_alone_show_a_reward_that_is_too_generous(audit):
    printed = audit("generous")
    assert "It is not fit for ranking" in printed and "It is not fit for RL" in printed
    assert "its reward calls failures successes" in printed


@pytest.mark.long
def test_without_a_policy_the_env_is_played_at_random(audit):
    result = audit("honest", "--env", CROSSING, "--episodes", 20, "--json")
    assert [each["name"] for each in result["comparisons"]] == [RECORDINGS, RANDOM]
    assert result["fit_for_rl"] is None and "--policy" in result["verdict"]


@pytest.mark.long
def test_mistakes_are_refused(lab, refused, tmp_path):
    words = "audit", lab / "world", "--data", lab / "data", "--out", tmp_path / "audit"
    assert "--env" in refused(*words, "--policy", lab / "bc")
    assert "no reward" in refused(*words, "--env", CROSSING)
    words += "--reward", "toy_rewards:honest", "--policy", lab / "bc"
    assert "same cameras" in refused(*words, "--env", TABLETOP)


@pytest.mark.parametrize("haste", [1, 3])
@pytest.mark.long
def test_imagination_shares_each_start_and_the_time_limit(lab, haste):
    """The reward is the place, and never a success. A hasty env ticks faster than the world."""
    simulator = load_simulator(lab / "world", reward=lambda seen: float(seen["agent_pos"][0]))
    envs, policy = make_envs(CROSSING, 5, {"haste": haste}), load_policy(lab / "bc")
    run = pair_policy(policy, Imagination.of(simulator), envs, [{}] * 24, 7)
    assert {each.steps for each in run.imagined} == {Dot.steps}
    failed = [number for number, each in enumerate(run.true) if not each.success]
    true, imagined = ([side[k].total_reward for k in failed] for side in (run.judged, run.imagined))
    assert np.corrcoef(true, imagined)[0, 1] > 0.95 and imagined == pytest.approx(true, rel=0.1)


@pytest.mark.long
def test_the_shipped_world_is_fit_for_ranking():
    world, envs = Imagination.of(load_simulator("tabletop")), make_envs(TABLETOP, 16, {})
    run = pair_policy(load_policy("tabletop-bc"), world, envs, in_turn(FAMILIES, 120), 0)
    assert fitness(Transfer({}, {"cloned": run}), True).ranking.fit is True


def flags(successes, count=200, start=0):
    return [Outcome(success=start <= k < start + successes) for k in range(count)]


def paired(true, judged=None, imagined=None, count=200):
    return Paired(*(flags(true if n is None else n, count) for n in (true, judged, imagined)))


@pytest.mark.parametrize(
    "runs, probed, ranking, rl",
    [
        ([paired(100)], paired(130), True, True),
        ([paired(2, count=4)], paired(3, count=4), None, None),
        ([paired(0)], paired(0), None, None),  # Agreeing that nothing works proves nothing.
        ([paired(100)], paired(101), True, None),
        ([paired(100)], paired(70), True, False),
        ([paired(100)], paired(100, imagined=160), True, False),
        ([paired(100)], paired(120, judged=190), True, False),
        ([paired(100, imagined=190)], paired(100, imagined=190), False, False),
        ([paired(100, imagined=170)], paired(140, imagined=200), False, True),
        ([paired(100, judged=20)], None, False, False),
        ([paired(100, imagined=115), paired(115, imagined=100)], None, False, False),
        ([paired(100), paired(115)], None, True, None),
    ],
)
def test_the_verdict(runs, probed, ranking, rl):
    found = fitness(Transfer({}, dict(enumerate(runs)), probed), True)
    assert (found.ranking.fit, found.rl.fit) == (ranking, rl)
    assert ("too thin" in found.text) == (None in (ranking, rl))


def test_a_world_that_ignores_its_actions_is_unfit_however_well_it_agrees():
    found = fitness(Transfer({}, {"cloned": paired(100)}), True, follows_actions=False)
    assert found.ranking.fit is found.rl.fit is False and "ignores its actions" in found.text


def test_random_actions_can_condemn_a_world_but_not_clear_it():
    assert fitness(Transfer({RECORDINGS: paired(100)}), True).ranking.fit is True
    assert fitness(Transfer({RANDOM: paired(100)}), True).ranking.fit is None
    assert fitness(Transfer({RANDOM: paired(100, judged=200)}), True).ranking.fit is False


def graded(shift):
    return [Outcome(total_reward=v, best_reward=v) for v in np.linspace(0, 0.6, 100) + shift]


@pytest.mark.parametrize("imagined_measure", ["best_reward", "return"])
def test_where_success_is_rare_the_best_reward_decides(imagined_measure):
    def found(*shifts):
        *runs, probed = (Paired(graded(true), graded(true), graded(seen)) for true, seen in shifts)
        transfer = Transfer({}, dict(enumerate(runs)), probed, "best_reward", imagined_measure)
        result = fitness(transfer, True)
        return result.ranking.fit, result.rl.fit

    assert choose_measure([graded(0)]) == "best_reward"
    assert choose_measure([[Outcome(best_reward=k % 2) for k in range(9)]]) == "success"
    assert found((0, 0), (0.1, 0.1), (0.1, 0.1)) == (True, True)
    assert found((0, 0), (-0.1, 0.2)) == (None, False)
    assert found((0, 0.08), (0.08, 0), (0, 0.08)) == (False, False)


def test_pairing_tells_apart_what_separate_intervals_cannot():
    runs = {"same": flags(100), "better": flags(112), "elsewhere": flags(99, start=100)}
    better, same, elsewhere = rank(runs, "success")
    assert [better.policy, same.policy, elsewhere.policy] == ["better", "same", "elsewhere"]
    assert better.score.interval[0] < same.score.value and better.lead.sign == 1
    assert same.lead.sign == 0 and elsewhere.lead is None


def test_eval_ranks_in_imagination(cli, tmp_path):
    load_policy("tabletop-rl").network.save(tmp_path / "twin")
    idle = load_policy("tabletop-rl").network
    for weight in idle.actor[-1].parameters():
        weight.data.zero_()
    idle.save(tmp_path / "idle")
    names = [str(tmp_path / "idle"), "tabletop-rl", str(tmp_path / "twin")]
    limit = '{"max_episode_steps": 20}'
    words = "eval", *names, "--world", "tabletop", "--episodes", 16, "--env-kwargs", limit
    result = cli(*words, "--json")
    assert [place["policy"] for place in result["ranking"]] == [*names[1:], names[0]]
    assert result["ranked_by"] == "success" and result["cannot_tell_apart"] == [names[1:]]
    assert result["ranking"][0]["lead"]["value"] == 0


def test_episodes_that_the_reward_learned_from_are_no_evidence():
    world = Imagination.of(load_simulator(STORED / "v1" / "world"))
    corpus = load_corpus([STORED / "v1" / "dataset"], world.simulator.spec)
    assert pair_recordings(world, corpus, 10, 0) is None
    world.reward.history[-1]["seen"] = corpus.tracks[0].fingerprint
    assert len(pair_recordings(world, corpus, 99, 0).true) == len(corpus.tracks) - 1
