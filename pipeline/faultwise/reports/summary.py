"""What `train` prints when it is done."""

from pathlib import Path

from faultwise.model import Model
from faultwise.reports.terminal import Terminal
from faultwise.reports.wording import figure_rows, input_rows, measured, promises


def print_training(model: Model, out: Path, terminal: Terminal) -> None:
    card, stated = model.card, promises(model)
    for sentence in stated["withdrawn"]:
        terminal.note(sentence)
    terminal.table(figure_rows(measured(card)))
    if card.inputs:
        terminal.table(input_rows(card))
    for sentence in stated["limits"]:
        terminal.note(sentence)
    terminal.note(card.advice)
    if card.config.training.l1:
        terminal.note(f"With the L1 penalty, {card.sparsity:.1%} of the members' weights are near zero.")
    if card.simulated:
        terminal.note("The data is simulated: these figures say nothing about real parts.")
    if card.left_out:
        terminal.note(f"{len(card.left_out)} files were left out. They are named above.")
    folder = f'"{out}"' if " " in str(out) else out
    terminal.note(
        f"\nSaved model {model.model_id} in {out}. Next:\n"
        f"  open {out / 'report.html'} in a browser\n"
        f"  faultwise predict {folder} NEW_FILES --out predictions.csv\n"
        "  faultwise ui"
    )
