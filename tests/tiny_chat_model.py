"""A tiny chat model of the default one's class, taught a few persona rewrites."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from torch.nn import functional
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from vqagen.models.hub import find_model
from vqagen.shifts.persona.chat_model import LocalPersonas
from vqagen.shifts.persona.definitions import load_personas

START, END = "<|im_start|>", "<|im_end|>"
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
REWRITES = {
    "british_professor": {
        "Is the very tall man by the door holding an umbrella?": "Has the very tall man by the door got an umbrella?",
        "Who is it?": "Who might it be?",
        "What color is the bus?": "Might I ask what colour the bus is?",
    },
    "indian_professor": {
        "Is the woman smiling?": "Kindly state whether the woman is smiling.",
        "What color is the woman's suit?": "Kindly state the colour of the woman's suit.",
    },
    "british_critic": {
        "Is the woman smiling?": "Would you say the woman is smiling?",
        "What color is the woman's suit?": "Just what colour is the woman's suit?",
    },
}


def make_tokenizer():
    texts = [f"{question} {rewrite}" for taught in REWRITES.values() for question, rewrite in taught.items()]
    for persona in load_personas().values():
        texts += [persona.description, *(text for example in persona.examples for text in example)]
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=[START, END], initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token=START, eos_token=END, chat_template=TEMPLATE)


def teach(rewriter):
    tokenizer, model = rewriter.tokenizer, rewriter.model.requires_grad_(True)
    lessons = [
        (rewriter.prompt(persona, question), tokenizer.encode(rewrite + END))
        for persona, taught in REWRITES.items()
        for question, rewrite in taught.items()
    ]
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(120):
        optimiser.zero_grad()
        for prompt, reply in lessons:
            logits = model(torch.tensor([prompt + reply[:-1]]), logits_to_keep=len(reply)).logits[0]
            functional.cross_entropy(logits, torch.tensor(reply)).backward()
        optimiser.step()
    return model


def write_chat_model(folder):
    torch.manual_seed(0)
    tokenizer = make_tokenizer()
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    tokenizer.save_pretrained(folder)
    LlamaForCausalLM(config).save_pretrained(folder)
    rewriter = LocalPersonas(find_model(str(folder)), load_personas(), 1.0, "cpu")
    teach(rewriter).save_pretrained(folder)
    return folder
