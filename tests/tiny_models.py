"""Tiny models of the real classes: a Marian pair taught a few sentences, and AdaIN in the published layout."""

import json

import sentencepiece
import torch
from transformers import MarianConfig, MarianMTModel, MarianTokenizer

ROUND_TRIPS = {
    "Where is the red house?": (
        "Ou est la maison rouge?",
        ["Where is the red house located?", "Where is that red house?"],
    ),
    "What color is the cat?": ("De quelle couleur est le chat?", ["What colour is the cat?", "What color is the dog?"]),
    "Is it raining?": ("Pleut il?", ["Is it raining now?", "Is it raining today?"]),
    "How many dogs are there?": ("Combien de chiens?", ["How many dogs are present?", "How many dogs do you see?"]),
    "What is on the table?": ("Que voit on sur la table?", ["What is upon the table?", "What is under the table?"]),
}
ENCODER_LAYERS = {2: 64, 5: 64, 9: 128, 12: 128, 16: 256, 19: 256, 22: 256, 25: 256, 29: 512, 32: 8}
DECODER_LAYERS = {1: 256, 5: 256, 8: 256, 11: 256, 14: 128, 18: 128, 21: 64, 25: 64, 28: 3}


def write_tokenizer(folder):
    folder.mkdir()
    sentences = [text for source, (pivot, backs) in ROUND_TRIPS.items() for text in (source, pivot, *backs)]
    with (folder / "pieces.spm").open("wb") as file:
        options = {"model_type": "bpe", "vocab_size": 200, "hard_vocab_limit": False, "minloglevel": 2}
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(sentences), model_writer=file, **options)
    model = sentencepiece.SentencePieceProcessor(str(folder / "pieces.spm"))
    pieces = ["</s>", "<unk>", *map(model.id_to_piece, range(3, len(model))), "<pad>"]
    (folder / "vocab.json").write_text(json.dumps({piece: index for index, piece in enumerate(pieces)}))
    return MarianTokenizer(str(folder / "pieces.spm"), str(folder / "pieces.spm"), str(folder / "vocab.json"))


def write_marian(folder, tokenizer, pairs, steps):
    torch.manual_seed(0)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 64}
    config = MarianConfig(
        vocab_size=len(tokenizer),
        d_model=32,
        **{f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in sizes.items()},
        dropout=0.0,
        scale_embedding=True,
        activation_function="swish",
        pad_token_id=tokenizer.pad_token_id,
        decoder_start_token_id=tokenizer.pad_token_id,
    )
    model = MarianMTModel(config)
    sources, targets = map(list, zip(*pairs, strict=True))
    batch = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
    batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
    optimiser = torch.optim.Adam([p for name, p in model.named_parameters() if "positions" not in name], 5e-3)
    for _ in range(steps):
        optimiser.zero_grad()
        model(**batch).loss.backward()
        optimiser.step()
        # In the published models, decoding starts from an embedding of zeros.
        model.get_input_embeddings().weight.data[tokenizer.pad_token_id] = 0
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def write_adain(folder):
    folder.mkdir()
    torch.manual_seed(0)
    for name, channels, layers in (("vgg_normalised", 3, ENCODER_LAYERS), ("decoder", 512, DECODER_LAYERS)):
        state = {"0.weight": torch.eye(3)[..., None, None], "0.bias": torch.zeros(3)} if channels == 3 else {}
        for index, width in layers.items():
            state[f"{index}.weight"] = torch.randn(width, channels, 3, 3) * (1.8 / 9 / channels) ** 0.5
            state[f"{index}.bias"], channels = torch.full([width], 0.4 if width == 3 else 0.0), width
        torch.save(state, folder / f"{name}.pth")


def write_all(folder):
    tokenizer = write_tokenizer(folder / "tokenizer")
    forward = [(source, pivot) for source, (pivot, _) in ROUND_TRIPS.items()]
    backward = [(pivot, text) for source, (pivot, backs) in ROUND_TRIPS.items() for text in (source, *backs)]
    write_marian(folder / "en-fr", tokenizer, forward, steps=120)
    write_marian(folder / "fr-en", tokenizer, backward, steps=200)
    write_marian(folder / "untrained", tokenizer, backward, steps=1)
    write_adain(folder / "adain")
    return folder
