"""Fit the beat network to the passages. It needs PyTorch, which setwatch itself does not.

python -m benchmarks.training.fit PASSAGES WEIGHTS.npz
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from joblib import Parallel, delayed

from monitor.decks.estimated import network
from monitor.decks.estimated.network import STEP, TWELFTHS

Weights = dict[str, torch.Tensor]

NETWORKS, WIDTH = 2, 48
STEPS, BATCH, RATE, DECAY = 12_000, 48, 5e-3, 0.5
BEATS = (4, 8, 12, 16, 24, 24, 32, 32, 48, 48)
SHARES = {"recording": 36, "module": 17, "club": 14, "band": 11, "midi": 8, "click": 5, "other": 9}
MISLABELLED = 0.02  # so that no passage pulls without limit
HINT = 0.3  # how much it counts that each step should know the beat by itself
OFF_STEP = 0.4  # a grid starts at the strongest onset, which swing puts between two steps
MOST_DROPPED, JITTER, MIXING = 0.5, 0.2, 0.5
SHARPEN = 1.2  # mixing leaves it less sure than it is right, on music left out


class Passages:
    def __init__(self, files: list[Path], random: np.random.Generator) -> None:
        self.random = random
        twelfths = [np.load(file)["twelfths"] for file in files]
        self.twelfths = np.concatenate(twelfths)
        self.cues = [passage for file in files for passage in np.load(file)["cues"]]
        kinds = [kind if (kind := f.stem.split("_")[0]) in SHARES else "other" for f in files]
        kinds = np.repeat(kinds, list(map(len, twelfths)))
        counts = Counter(kinds)
        odds = np.array([SHARES[kind] / counts[kind] for kind in kinds])
        self.chances = odds / odds.sum()
        sample = np.float32([self.cues[index] for index in self.draw(300)])
        self.usual, self.spread = map(torch.tensor, (sample.mean((0, 1)), sample.std((0, 1))))
        self._known = sample.any(axis=0)  # near its ends, a passage lacks the longer cues

    def draw(self, count: int) -> np.ndarray:
        return self.random.choice(len(self.cues), count, p=self.chances)

    def batch(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Cues, and the twelfth of the beat; one past the last for a grid at the wrong tempo."""
        indices, length = self.draw(BATCH), self.random.choice(BEATS) * TWELFTHS
        starts = self.random.integers(len(self._known) - length, size=BATCH)
        starts -= starts % STEP * (self.random.random(BATCH) > OFF_STEP)
        cues = np.stack(
            [self.cues[i][s : s + length] for i, s in zip(indices, starts, strict=True)]
        )
        known = np.vstack([self._known[: length // 2], self._known[-length // 2 :]])
        twelfths = self.twelfths[indices]
        truth = np.where(twelfths < 0, TWELFTHS, (twelfths - starts) % TWELFTHS)
        return torch.tensor(cues).float() * torch.tensor(known), torch.tensor(truth)


def first_weights(cues: int) -> Weights:
    def matrix(rows: int, columns: int, gain: float) -> torch.Tensor:
        return torch.randn(rows, columns) * gain / rows**0.5

    weights = {
        "steps": matrix(STEP * cues, WIDTH, 1),
        "votes": matrix(WIDTH, TWELFTHS + 1, 0.1),
        "hints": matrix(WIDTH, TWELFTHS, 0.1),
    }
    for stage, reaches in network.REACHES.items():
        for index in range(len(reaches)):
            weights[f"{stage}{index}"] = matrix(3 * WIDTH, WIDTH, 1.4)
            weights[f"{stage}{index}_bias"] = torch.zeros(WIDTH)
            weights[f"{stage}{index}_out"] = matrix(WIDTH, WIDTH, 0.4)
    return {name: values.requires_grad_() for name, values in weights.items()}


def surprise(scores: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    chances = scores.float().softmax(-1).gather(-1, truth[..., None])[..., 0]
    return -torch.log(chances + MISLABELLED)


def loss(weights: Weights, passages: Passages) -> torch.Tensor:
    """Cues are dropped and jittered, and passages mixed in pairs, or it learns tracks by heart."""
    cues, truth = passages.batch()
    each = BATCH, 1, cues.shape[-1]
    kept = torch.rand(each) > MOST_DROPPED * torch.rand(BATCH, 1, 1)
    cues = (cues - passages.usual) * kept * torch.exp(JITTER * torch.randn(each))
    cues += passages.usual + JITTER * passages.spread * torch.randn(each)
    other = 0.5 - (torch.tensor(passages.random.beta(MIXING, MIXING, BATCH)).float() - 0.5).abs()
    cues = cues.lerp(cues.roll(1, 0), other[:, None, None])
    with torch.autocast("cpu"):
        heard = network.through_passage(torch, weights, cues)
        scores, hints = network.beat_scores(torch, weights, heard), heard @ weights["hints"]
    ahead = (truth[:, None] - STEP * torch.arange(hints.shape[1])) % TWELFTHS
    by_step = surprise(hints, ahead).mean(1) * (truth < TWELFTHS)
    whole = surprise(scores, truth).lerp(surprise(scores, truth.roll(1, 0)), other)
    return (whole + HINT * by_step).mean()


def fit(files: list[Path], seed: int) -> Weights:
    torch.set_num_threads(1)  # the order of sums, and so the result, would depend on the count
    torch.manual_seed(seed)
    passages = Passages(files, np.random.default_rng(seed))
    learnt = first_weights(len(passages.usual))
    weights = learnt | {"usual": passages.usual, "spread": passages.spread}
    inner = [each for each in learnt.values() if each.shape[1:] == (WIDTH,)]
    outer = [each for each in learnt.values() if each.shape[1:] != (WIDTH,)]
    optimisers = (
        torch.optim.Muon(inner, RATE, weight_decay=DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(outer, RATE, weight_decay=DECAY),
    )
    for step in range(STEPS):
        loss(weights, passages).backward()
        torch.nn.utils.clip_grad_norm_(learnt.values(), 1)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = np.interp(step / STEPS, [0, 0.05, 1], [0, RATE, 0])
            optimiser.step()
            optimiser.zero_grad()
    weights["votes"] = SHARPEN * weights["votes"]
    return {name: values.detach() for name, values in weights.items() if name != "hints"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("passages", type=Path)
    parser.add_argument("weights", type=Path)
    options = parser.parse_args()
    files = sorted(options.passages.glob("*.npz"))
    networks = Parallel(n_jobs=-1)(delayed(fit)(files, seed) for seed in range(NETWORKS))
    stacked = {name: [np.atleast_2d(each[name]) for each in networks] for name in networks[0]}
    np.savez(options.weights, **{name: np.float16(values) for name, values in stacked.items()})


if __name__ == "__main__":
    main()
