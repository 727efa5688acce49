"""`router train`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from router.cli.data_options import Data, NoTopic, Split, SplitChoice, TextColumns, TopicColumn
from router.cli.model_options import ConfigFile


class Evidence(StrEnum):
    LEARNED = "learned"
    LOG_ODDS = "log-odds"


class Svm(StrEnum):
    TF_IDF = "tf-idf"
    DUMAIS = "dumais"


def command(
    data: Data,
    model: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the model.")],
    none: NoTopic = None,
    evidence: Annotated[
        Evidence, typer.Option(help="What the machines add up. log-odds is Lee's.")
    ] = Evidence.LEARNED,
    svm: Annotated[
        Svm, typer.Option(help="The fallback. dumais is the 300-word binary SVM.")
    ] = Svm.TF_IDF,
    config: ConfigFile = None,
    text_column: TextColumns = None,
    topic_column: TopicColumn = None,
    split: SplitChoice = Split.TRAIN,
) -> None:
    """Learn topics from labelled messages, and write one model file."""
    from router.cli.labelled import load_labelled
    from router.cli.show.reports import progress_bar, show_training
    from router.connectors.configuration import load
    from router.model.store import save
    from router.training.train.trainer import train

    examples = load_labelled(data, none, load(config), text_column, topic_column, split)
    with progress_bar() as progress:
        trained = train(examples, evidence=evidence.value, svm=svm.value, progress=progress)
    show_training(trained, model, save(trained.model, model))
