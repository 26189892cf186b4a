"""Policies on a vision-language model: a tiny random one, of the real architecture."""

import copy
import json
import shutil
import time

import gymnasium as gym
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import worldsim
from conftest import TABLETOP
from toy_tasks import Rig, Told, demonstrate
from worldsim.cli.main import main
from worldsim.data.corpus import load_corpus
from worldsim.grounding.stored import Senses
from worldsim.grounding.vlm import VLM
from worldsim.grounding.watcher import Watcher
from worldsim.policy.cloning import clone
from worldsim.policy.network import PolicyNetwork
from worldsim.policy.ppo import PPO, Settings
from worldsim.storage.formats import read_manifest, write_manifest

pytestmark = pytest.mark.long

transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")

WAYS = {"go left": (-1, 0), "now go right": (1, 0), "up": (0, -1)}


def tiny_vlm(folder, family="Idefics3", seed=0):
    words = ["?", "go", "left", "now", "right", "up"]
    reader = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: k for k, word in enumerate(words)}, unk_token="?")
    )
    reader.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=reader).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = getattr(transformers, f"{family}Config")(
        vision_config={**sizes, "num_hidden_layers": 1, "image_size": 32, "patch_size": 8},
        text_config={
            **sizes,
            "model_type": "llama",
            "hidden_size": 24,
            "num_hidden_layers": 3,
            "vocab_size": len(words),
            "pad_token_id": 0,
            "initializer_range": 0.2,
        },
        scale_factor=2,
        pad_token_id=0,
    )
    torch.manual_seed(seed)
    getattr(transformers, f"{family}ForConditionalGeneration")(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return tiny_vlm(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="module")
def errands(tmp_path_factory):
    return demonstrate(Told(WAYS), tmp_path_factory.mktemp("errands") / "data", 12)


@pytest.fixture(scope="module", params=[[], ["--lora"]], ids=["frozen", "lora"])
def cloned(request, backbone, errands, tmp_path_factory):
    out = tmp_path_factory.mktemp("cloned") / "policy"
    words = ["bc", errands, "--backbone", backbone, "--layers", 2, "--updates", 80, "--out", out]
    assert main([*map(str, words), "--minutes", "10", *request.param]) == 0
    return out


def actions(policy, texts):
    pixels = np.stack([Told(WAYS).reset(seed=0)[0]["pixels"]] * len(texts))
    policy.reset()
    return policy.act_batch({"pixels": pixels, "instruction": texts}, np.ones(len(texts), bool))


def test_it_follows_the_words_whatever_else_is_in_the_batch(cloned):
    policy = worldsim.load_policy(cloned)
    together = actions(policy, list(WAYS))
    np.testing.assert_allclose(together, list(WAYS.values()), atol=0.25)
    np.testing.assert_allclose(actions(policy, ["up"])[0], together[2], atol=2e-3)
    assert np.isfinite(actions(policy, ["", "left " * 500])).all()


def test_the_backbone_is_neither_stored_nor_copied(cloned, backbone):
    theirs = [w for w in load_file(backbone / "model.safetensors").values() if w.ndim > 1]
    ours = load_file(cloned / "weights.safetensors")
    assert not any(weight.equal(other) for weight in ours.values() for other in theirs)
    senses = json.loads((cloned / "policy.json").read_text())["senses"]
    learned = [name for name, weight in ours.items() if name.endswith(".up") and weight.any()]
    assert senses["backbone"] == str(backbone)
    assert len(learned) == (2 * 2 if senses["vision"] == "lora" else 0)
    network = worldsim.load_policy(cloned).network
    assert copy.deepcopy(network).grounding.parts.vlm is network.grounding.parts.vlm


def test_ppo_changes_the_policy_and_not_its_copy(cloned):
    class Downwards(Told):
        def __init__(self):
            super().__init__(WAYS)

        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, float(action[1]), *rest

    torch.manual_seed(0)
    policy = worldsim.load_policy(cloned)
    reference, before = copy.deepcopy(policy), actions(policy, list(WAYS))
    policy.network.log_spread.data.fill_(-2)  # Cloning left almost no noise to learn from.
    envs = gym.vector.SyncVectorEnv([Downwards] * 4)
    PPO(policy.network, envs, Settings(), seed=0).improve(time.monotonic() + 600, updates=135)
    assert (actions(policy, list(WAYS)) - before)[:, 1].mean() > 0.02
    np.testing.assert_array_equal(actions(reference, list(WAYS)), before)


def test_it_sees_each_camera_and_each_frame_only_once(tmp_path, monkeypatch):
    corpus = load_corpus([demonstrate(Rig(), tmp_path / "data", 50)])
    name, seen, see = str(tiny_vlm(tmp_path / "vlm", "SmolVLM")), [], VLM.see
    monkeypatch.setattr(VLM, "see", lambda vlm, x, side: seen.append(len(x)) or see(vlm, x, side))
    network = PolicyNetwork(corpus.view, Senses("backbone", None, name))
    clone(network, corpus, time.monotonic() + 600, updates=120)
    assert sum(seen) == 2 * sum(track.goal_row + 1 - track.rows.start for track in corpus.tracks)
    rig, errors = Rig(), []
    for seed in range(10):
        percepts = Watcher(network.grounding, corpus.view).see(
            rig.reset(seed=seed)[0], np.ones(1, bool)
        )
        chunks, _ = network(network.grounding(percepts))
        errors.append(np.abs(network.command(chunks[0, 0, 0]) - rig.expert()))
    assert (np.mean(errors, 0) < 0.2).all()  # A guess would miss by 0.5.


def test_the_commands_take_it(cli, backbone, demonstrations, tmp_path):
    bc, rl = tmp_path / "bc", tmp_path / "rl"
    cli("bc", demonstrations, "--backbone", backbone, "--chunk", 2, "--updates", 2, "--out", bc)
    cli("rl", bc, "--env", TABLETOP, "--updates", 1, "--out", rl)
    assert cli("eval", rl, "--env", TABLETOP, "--episodes", 2, "--json")["episodes"] == 2


def test_mistakes_are_named(refused, backbone, errands, tmp_path):
    command = ("bc", errands, "--out", tmp_path / "bc")
    assert "no --backbone. Leave out --lora" in refused(*command, "--lora")
    assert "Leave out --vision" in refused(*command, "--backbone", backbone, "--vision", "parts")
    assert "Give it --minutes" in refused(*command, "--backbone", backbone, "--minutes", 1e-9)


def test_another_model_under_the_same_name_is_refused(cloned, tmp_path):
    moved = shutil.copytree(cloned, tmp_path / "policy")
    manifest = read_manifest(moved, "policy")
    manifest["senses"]["backbone"] = str(tiny_vlm(tmp_path / "other", seed=1))
    write_manifest(moved, "policy", manifest)
    with pytest.raises(ValueError, match="no longer the model"):
        worldsim.load_policy(moved)


def test_a_backbone_runs_no_code_and_loads_no_pickle(refused, backbone, errands, tmp_path):
    folders = [shutil.copytree(backbone, tmp_path / name) for name in ("pickled", "coded", "part")]
    (pickled, coded, partial), ran = folders, tmp_path / "ran"
    weights = load_file(backbone / "model.safetensors")
    torch.save(weights, pickled / "pytorch_model.bin")
    (pickled / "model.safetensors").unlink()
    (coded / "own.py").write_text(f"open({str(ran)!r}, 'w').close()")
    (coded / "config.json").write_text(
        json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}})
    )
    save_file(
        {k: w for k, w in weights.items() if "connector" not in k}, partial / "model.safetensors"
    )
    for folder in (*folders, tmp_path / "absent"):
        message = refused("bc", errands, "--out", tmp_path / "bc", "--backbone", folder)
        assert f"Cannot load the backbone {folder}" in message
    assert not ran.exists()
