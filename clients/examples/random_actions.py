"""Steps 64 imagined episodes at once with random actions, and prints the rate.

worldsim serve &
python random_actions.py [ADDRESS]
"""

import sys
import time

import gymnasium as gym

STEPS = 100

address = sys.argv[1] if len(sys.argv) > 1 else "localhost:50051"
envs = gym.make_vec("worldsim_client:worldsim/Remote-v0", num_envs=64, address=address)
observations, infos = envs.reset(seed=0)
print("First task:", infos["instruction"][0])

solved = 0
began = time.perf_counter()
for _ in range(STEPS):
    observations, rewards, terminated, truncated, infos = envs.step(envs.action_space.sample())
    solved += terminated.sum()
rate = STEPS * envs.num_envs / (time.perf_counter() - began)
print(f"{rate:.0f} steps a second; {solved} tasks solved by chance")
envs.close()
