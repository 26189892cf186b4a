"""Free text through a pretrained sentence encoder. These download one, of 90 MB."""

import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
import torch

import worldsim
from toy_tasks import Told, demonstrate
from worldsim.grounding.words import EncodedWords, load_encoder

pytest.importorskip("sentence_transformers")

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TAUGHT = {
    "go to the kitchen": (1, 0),
    "go to the garden": (-1, 0),
    "go to the bedroom": (0, 1),
    "go to the garage": (0, -1),
}
UNSEEN = {
    "head over where we cook dinner": (1, 0),
    "find an oven and a fridge": (1, 0),
    "visit my flowers and plants": (-1, 0),
    "walk out among roses": (-1, 0),
    "head over where we sleep": (0, 1),
    "find my pillow and mattress": (0, 1),
    "head over where cars are parked": (0, -1),
    "find my truck": (0, -1),
}


@pytest.fixture(scope="module")
def errands(tmp_path_factory):
    return demonstrate(Told(TAUGHT), tmp_path_factory.mktemp("errands") / "data", 40)


def followed(folder, ways):
    """The share of instructions for which the policy sets off nearest to the right way."""
    policy, observation, hits = worldsim.load_policy(folder), Told(ways).reset(seed=0)[0], 0
    options = list(TAUGHT.values())
    for text, way in ways.items():
        policy.reset()
        action = policy.act(observation | {"instruction": text})
        hits += options[np.argmax(np.array(options) @ action)] == way
    return hits / len(ways)


def test_unseen_wording_works_with_an_encoder_and_not_without(cli, errands, tmp_path):
    hashed, encoded = tmp_path / "hashed", tmp_path / "encoded"
    command = ("bc", errands, "--vision", "keypoints", "--updates", 200, "--minutes", 10)
    cli(*command, "--out", hashed)
    cli(*command, "--out", encoded, "--text-encoder", ENCODER)
    assert followed(hashed, TAUGHT) == followed(encoded, TAUGHT) == 1
    assert followed(hashed, UNSEEN) <= 3 / 8 and followed(encoded, UNSEEN) >= 7 / 8
    assert json.loads((encoded / "policy.json").read_text())["senses"]["text_encoder"] == ENCODER


def test_a_reward_with_an_encoder_is_served(cli, demonstrations, tmp_path):
    out = tmp_path / "reward"
    cli("reward", demonstrations, "--out", out, "--text-encoder", ENCODER, "--updates", 20)
    env = gym.make("worldsim:worldsim/Imagined-v0", reward=out)
    pixels = env.reset(seed=0)[0]["pixels"]

    def first_reward(text):
        env.reset(seed=0, options={"pixels": pixels, "instruction": text})
        return env.step(np.ones(2))[1]

    texts = "shove the crimson crescent", "tap the azure box", "shove the crimson crescent"
    one, other, again = map(first_reward, texts)
    assert one == again != other


def test_each_sentence_is_encoded_once(monkeypatch):
    words, encoder, asked = EncodedWords(4, ENCODER), load_encoder(ENCODER), []
    encode = encoder.encode
    monkeypatch.setattr(encoder, "encode", lambda t, **how: asked.append(t) or encode(t, **how))
    words.tokenise(["once", "only once", "once"])
    words.tokenise(["only once"])
    assert asked == ["once", "only once"]


def test_an_encoder_runs_no_code_and_loads_no_pickle(refused, errands, tmp_path):
    pickled, coded, ran = tmp_path / "pickled", tmp_path / "coded", tmp_path / "ran"
    transformer = load_encoder(ENCODER)[0]
    transformer.tokenizer.save_pretrained(pickled)
    transformer.auto_model.config.save_pretrained(pickled)
    shutil.copytree(pickled, coded)
    torch.save(transformer.auto_model.state_dict(), pickled / "pytorch_model.bin")
    (coded / "own.py").write_text(f"open({str(ran)!r}, 'w').close()")
    (coded / "config.json").write_text(
        json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}})
    )
    for folder in (pickled, coded, tmp_path / "absent"):
        message = refused("bc", errands, "--out", tmp_path / "bc", "--text-encoder", folder)
        assert f"Cannot load the text encoder {folder}" in message
    assert not ran.exists()
