"""An `Agent` in a loop of your own: it learns an opponent's habit at rock, paper, scissors.

python opponent.py
"""

import random

from gymnasium import spaces

from ddqn_cli import Agent

ROUNDS = 10  # in a match, which is one episode
NOTHING = 3  # stands for the previous move in the first round, when there is none


def opponent(its_last: int, yours: int, rng: random.Random) -> int:
    """Repeat a move that won, or else beat your last move. One move in five is random."""
    if its_last == NOTHING or rng.random() < 0.2:
        return rng.randrange(3)
    return its_last if outcome(its_last, yours) == 1 else (yours + 1) % 3


def outcome(move: int, against: int) -> int:
    return (0, 1, -1)[(move - against) % 3]


def match(agent: Agent, rng: random.Random) -> float:
    """Play one match, and return the agent's wins minus its losses, per round."""
    last, total = (NOTHING, NOTHING), 0
    for number in range(1, ROUNDS + 1):
        mine, theirs = agent.act(last), opponent(last[1], last[0], rng)
        last, reward = (mine, theirs), outcome(mine, theirs)
        agent.observe(last, reward, terminated=False, truncated=number == ROUNDS)
        total += reward
    return total / ROUNDS


def main() -> float:
    last_moves = spaces.Tuple([spaces.Discrete(4), spaces.Discrete(4)])
    settings = "schedule.frames=4000 schedule.warmup=400 agent.gamma=0.5 agent.n_step=1"
    agent, rng = Agent(last_moves, spaces.Discrete(3), settings), random.Random(0)
    while agent.frames < 4000:
        match(agent, rng)

    agent.learning = False
    agent.save("agent.safetensors")
    agent = Agent.load("agent.safetensors")
    margin = sum(match(agent, rng) for _ in range(100)) / 100
    print(f"Wins less losses per round: {margin:.2f}. Chance gives 0, and perfect play 0.72.")
    return margin


if __name__ == "__main__":
    main()
