"""A shop that orders milk, the rule by which it has done so, and the log of those orders.

python inventory.py    # writes orders.csv
ddqn train env.id=inventory:Shop data.teacher=inventory:rule
"""

import csv
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

DAYS, CRATE, MOST_CRATES, SHELF = 56, 6, 5, 80  # a crate and the shelf are counted in bottles
DEMAND = (6, 6, 7, 8, 13, 18, 4)  # the mean of each weekday, from Monday
PRICE, COST, DELIVERY, COOLING = 2.0, 1.0, 5.0, 0.05  # a delivery costs the same at any size
SPOILS = 0.04  # a bottle's chance, each night


class Shop(gymnasium.Env[dict[str, Any], int]):
    """Each morning it orders some crates, which are on the shelf two mornings later."""

    observation_space = spaces.Dict(
        stock=spaces.Box(0, SHELF, (), np.float32),
        due=spaces.Box(0, CRATE * MOST_CRATES, (), np.float32),
        weekday=spaces.Discrete(7),
    )
    action_space = spaces.Discrete(MOST_CRATES + 1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.day, self.stock, self.due, self.missed, self.spoiled = 0, 18, 0, 0, 0
        # Drawn ahead, so that any two policies meet the same customers.
        self.customers = self.np_random.poisson(np.resize(DEMAND, DAYS))
        return self.observe(), {}

    def step(self, crates: int) -> tuple[dict, float, bool, bool, dict]:
        wanted = int(self.customers[self.day])
        sold = min(wanted, self.stock)
        left = self.stock - sold
        spoiled = int(self.np_random.binomial(left, SPOILS))
        profit = PRICE * sold - COOLING * left - COST * CRATE * crates - DELIVERY * (crates > 0)
        self.stock, self.due = min(left - spoiled + self.due, SHELF), CRATE * int(crates)
        self.day += 1
        self.missed += wanted - sold
        self.spoiled += spoiled
        info = {"missed": self.missed, "spoiled": self.spoiled}
        return self.observe(), float(profit), False, self.day == DAYS, info

    def observe(self) -> dict[str, Any]:
        stock, due = np.array(self.stock, np.float32), np.array(self.due, np.float32)
        return {"stock": stock, "due": due, "weekday": self.day % 7}


def rule(obs: dict[str, Any]) -> int:
    """With 22 bottles or fewer in stock and due, order three crates."""
    return 3 if obs["stock"] + obs["due"] <= 22 else 0


def write_log(path: str, shops: int = 300, overruled: float = 0.2) -> None:
    """Eight weeks of each shop, whose manager sometimes orders on a whim."""
    shop, whims = Shop(), np.random.default_rng(0)
    with open(path, "w", newline="") as file:  # noqa: PTH123
        table = csv.writer(file)
        table.writerow(["shop", "day", "stock", "due", "weekday", "crates", "profit"])
        for number in range(shops):
            obs, _ = shop.reset(seed=10_000 + number)
            for day in range(DAYS):
                is_whim = whims.random() < overruled
                crates = int(whims.integers(MOST_CRATES + 1)) if is_whim else rule(obs)
                seen = [int(value) for value in obs.values()]
                obs, profit, *_ = shop.step(crates)
                table.writerow([number, day, *seen, crates, round(profit, 2)])


if __name__ == "__main__":
    write_log("orders.csv")
