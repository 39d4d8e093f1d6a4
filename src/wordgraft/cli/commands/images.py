"""The `images` command."""

import atexit
import gc
from typing import Annotated, Literal

import typer

from wordgraft.cli import options
from wordgraft.cli.output import print_note


def command(
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="OUT", help="The vector file to write.")
    ],
    directory: Annotated[
        str | None,
        typer.Argument(
            metavar="DIR",
            help="A subdirectory of photos for each class, named by word or synset id; "
            "photos with --tags; or the ESP-Game directory.",
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="A timm model, a directory in timm's format, or googlenet. "
            "The default, resnet50.a1_in1k, is under Apache-2.0 and was trained on ImageNet, "
            "whose photos are for non-commercial use.",
        ),
    ] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="FILE", help="A local checkpoint for the model.")
    ] = None,
    pool: Annotated[
        Literal["mean", "max"], typer.Option(help="How a concept's photos are combined.")
    ] = "mean",
    tags: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="A table of photos and tags, or a directory with a label file for each photo.",
        ),
    ] = None,
    tag_column: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Short for --columns tag=NAME."),
    ] = None,
    columns: options.TableColumns = None,
    min_photos: Annotated[
        int, typer.Option(metavar="N", min=1, help="Drop concepts with fewer photos.")
    ] = 1,
    max_photos: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Use each concept's first N photos.")
    ] = None,
    abstract: Annotated[
        bool,
        typer.Option("--abstract", help="Add ancestor synsets, pooled up WordNet's hierarchy."),
    ] = False,
    classifier: Annotated[
        bool,
        typer.Option("--classifier", help="Instead of photos, use the model's last layer."),
    ] = False,
    ray: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run on this Ray cluster: HOST:PORT, auto or local."),
    ] = None,
) -> None:
    """Turn photos into one vector for each class or tag, for `enrich --images`.

    An interrupted run resumes when you repeat the command. --columns takes PHOTO,TAG...

    Example: wordgraft images photos/ -o visual.safetensors
    """
    from wordgraft import images
    from wordgraft.errors import format_count
    from wordgraft.formats import check_output
    from wordgraft.images.extraction import list_model_files

    # Garbage collection over PyTorch's many objects costs a second, most of it at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    model = model or images.DEFAULT_MODEL
    has_photo_options = any([directory, tags, tag_column, columns, min_photos > 1, max_photos, ray])
    if directory is not None and not classifier:
        vectors = images.embed_photos(
            directory,
            output,
            model=model,
            weights=weights,
            pool=pool,
            tags=tags,
            tag_column=tag_column,
            columns=columns,
            min_photos=min_photos,
            max_photos=max_photos,
            abstract=abstract,
            ray=ray,
        )
    elif classifier and not has_photo_options:
        check_output(output, reads=list_model_files(model, weights))
        vectors = images.classifier_prototypes(model, weights)
        if abstract:
            vectors = images.with_abstract_synsets(vectors, pool)
        vectors.save(output)
    else:
        raise typer.BadParameter("Give either DIR and its options, or --classifier.")
    print_note(
        f"Wrote {format_count(len(vectors), 'concept')} of width {vectors.width:,} to {output}"
    )
