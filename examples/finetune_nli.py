"""Fine-tune on NLI with the recipe of Singh et al. (2019), keeping two checkpoints for `embed`.

    python examples/finetune_nli.py multinli.train.en.tsv nli --skip 3000
    sensebase embed --model nli/end --as nli-end --like mbert --layers all

The recipe is BERT's: AdamW at 2e-5 in batches of 32, warming up for a tenth of the steps and then
decaying linearly to zero. The checkpoints are OUT/quarter and OUT/end.
"""

import argparse
import math
import random
from collections import Counter
from pathlib import Path

import torch
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    get_linear_schedule_with_warmup,
)

RATE, BATCH, WARM_UP, WEIGHT_DECAY = 2e-5, 32, 0.1, 0.01


def read_pairs(path: Path, skip: int) -> list[list[str]]:
    """Premise, hypothesis and label, from a file with a header. Its quotes are only text."""
    lines = path.read_bytes().decode("utf-8").split("\n")[1 + skip :]
    return [line.rstrip("\r").split("\t") for line in lines if line.strip()]


def batches(pairs, tokenizer, model):
    for start in range(0, len(pairs), BATCH):
        premises, hypotheses, labels = map(list, zip(*pairs[start : start + BATCH], strict=True))
        batch = tokenizer(premises, hypotheses, padding=True, return_tensors="pt")
        batch["labels"] = torch.tensor([model.config.label2id[label] for label in labels])
        yield batch.to(model.device)


@torch.no_grad()
def accuracy(pairs, tokenizer, model) -> float:
    model.eval()
    right = sum(
        int((model(**batch).logits.argmax(-1) == batch["labels"]).sum())
        for batch in batches(pairs, tokenizer, model)
    )
    return 100 * right / len(pairs)


def train(pairs, tokenizer, model, *, epochs: int, out: Path) -> None:
    steps = epochs * math.ceil(len(pairs) / BATCH)
    # Biases and layer norms do not decay.
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": WEIGHT_DECAY},
        {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=RATE, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, round(WARM_UP * steps), steps)
    shuffled = (random.sample(pairs, len(pairs)) for _ in range(epochs))
    stream = (batch for epoch in shuffled for batch in batches(epoch, tokenizer, model))
    model.train()
    for step, batch in enumerate(stream, 1):
        loss = model(**batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        print(f"step {step} of {steps}: loss {loss.item():.3f}", flush=True)
        for name, due in (("quarter", math.ceil(steps / 4)), ("end", steps)):
            if step == due:
                model.save_pretrained(out / name)
                tokenizer.save_pretrained(out / name)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a TSV file of premise, hypothesis and label")
    parser.add_argument("out", type=Path, help="the folder for the checkpoints")
    parser.add_argument("--model", default="google-bert/bert-base-multilingual-uncased")
    parser.add_argument("--skip", type=int, default=0, help="first rows to keep for the analysis")
    parser.add_argument("--longest", type=int, default=128, help="leave out pairs of more tokens")
    parser.add_argument("--pairs", type=int, help="train on only so many")
    parser.add_argument("--held-out", type=int, default=300, help="pairs to measure accuracy on")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    random.seed(options.seed)
    torch.manual_seed(options.seed)

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    pairs = [
        pair
        for pair in read_pairs(options.data, options.skip)
        if len(tokenizer(*pair[:2])["input_ids"]) <= options.longest
    ]
    held_out, training = pairs[: options.held_out], pairs[options.held_out :][: options.pairs]
    if not held_out or not training:
        parser.error(f"{len(pairs)} pairs are too few both to train on and to hold out.")
    labels = sorted({label for _, _, label in pairs})
    model = AutoModelForSequenceClassification.from_pretrained(
        options.model,
        id2label=dict(enumerate(labels)),
        label2id={label: number for number, label in enumerate(labels)},
    ).to(torch.accelerator.current_accelerator(check_available=True) or "cpu")

    train(training, tokenizer, model, epochs=options.epochs, out=options.out)
    commonest = max(Counter(label for _, _, label in held_out).values())
    print(
        f"Trained on {len(training):,} pairs. Accuracy on {len(held_out):,} others: "
        f"{accuracy(held_out, tokenizer, model):.1f}% "
        f"(always the commonest label: {100 * commonest / len(held_out):.1f}%)."
    )


if __name__ == "__main__":
    main()
