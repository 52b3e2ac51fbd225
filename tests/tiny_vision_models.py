"""Untrained vision-language models of the real classes, with their processors."""

import torch
import transformers as hf
from PIL import Image

from tests.sources import QUESTIONS
from vqagen.core.metrics.posing import SHORT_ANSWER
from vqagen.core.text import words

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
LOUD = {"initializer_range": 0.7}
CHAT = "{% for part in messages[0].content %}{{ '<image>' if part.type == 'image' else part.text }} {% endfor %}"
TURNS = (
    "{% for turn in messages %}{{ turn.role }} : "
    "{% for part in turn.content %}{{ '<image>' if part.type == 'image' else part.text }} {% endfor %}"
    "[SEP] {% endfor %}{{ 'assistant :' if add_generation_prompt }}"
)


def tokenizer(**options):
    known = sorted({word for pair in QUESTIONS for text in pair for word in words(text)})
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *known]
    return hf.BertTokenizer({token: number for number, token in enumerate(vocabulary)}, **options)


def vilt(head=hf.ViltForQuestionAnswering):
    text, labels = tokenizer(), {"id2label": dict(enumerate(answer for _, answer in QUESTIONS))}
    config = hf.ViltConfig(vocab_size=len(text), image_size=32, patch_size=16, **SMALL, **LOUD, **labels)
    return head(config), hf.ViltProcessor(hf.ViltImageProcessor(size={"shortest_edge": 32}, size_divisor=16), text)


def blip():
    text = tokenizer()
    tokens = {"vocab_size": len(text), "bos_token_id": 2, "sep_token_id": 3, "encoder_hidden_size": 16}
    vision = SMALL | LOUD | {"image_size": 32}
    model = hf.BlipForQuestionAnswering(hf.BlipConfig(text_config=SMALL | LOUD | tokens, vision_config=vision, **LOUD))
    return model, hf.BlipProcessor(hf.BlipImageProcessor(size={"height": 32, "width": 32}), text)


def llava(template=CHAT, special=(), spread=LOUD):
    text = tokenizer(extra_special_tokens={"image_token": "<image>"}, model_input_names=["input_ids", "attention_mask"])
    text.add_tokens(list(special), special_tokens=True)
    config = hf.LlavaConfig(
        vision_config=hf.CLIPVisionConfig(image_size=32, patch_size=16, **SMALL),
        text_config=hf.LlamaConfig(vocab_size=len(text), pad_token_id=0, eos_token_id=3, **SMALL, **spread),
        image_token_index=text.image_token_id,
    )
    images = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    options = {"patch_size": 16, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
    return hf.LlavaForConditionalGeneration(config), hf.LlavaProcessor(images, text, chat_template=template, **options)


def taught_llava(template_end, script):
    """Asked about a red photo, it goes on from each ending of the prompt in `script` with the reply given there."""
    model, processor = llava(CHAT + template_end, ["<think>", "</think>"], {"initializer_range": 0.2})
    optimiser, red, lessons = torch.optim.Adam(model.parameters(), 1e-2), Image.new("RGB", (8, 8), "red"), []
    for ending, reply in script.items():
        inputs = processor(red, f"<image> What color is it?\n{SHORT_ANSWER} {ending}", return_tensors="pt")
        written = torch.tensor([processor.tokenizer(reply).input_ids[1:]])
        labels = torch.cat([torch.full_like(inputs.input_ids, -100), written], 1)
        lessons.append((torch.cat([inputs.input_ids, written], 1), inputs.pixel_values, labels))
    for _ in range(300):
        optimiser.zero_grad()
        sum(model(ids, pixels, labels=labels).loss for ids, pixels, labels in lessons).backward()
        optimiser.step()
    return model, processor


def qwen(template=CHAT):
    marks = {"image_token": "<image>", "video_token": "<video>"}
    text = tokenizer(extra_special_tokens=marks, model_input_names=["input_ids", "attention_mask"])
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [1, 1, 2]}
    config = hf.Qwen2_5_VLConfig(
        text_config=SMALL
        | {"vocab_size": len(text), "num_key_value_heads": 2, "rope_parameters": rope, "eos_token_id": 3},
        vision_config={"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 16},
        image_token_id=text.image_token_id,
        video_token_id=text.video_token_id,
    )
    images = hf.Qwen2VLImageProcessor(size={"shortest_edge": 3136, "longest_edge": 12_845_056})
    processor = hf.Qwen2_5_VLProcessor(images, text, hf.Qwen2VLVideoProcessor(), chat_template=template)
    return hf.Qwen2_5_VLForConditionalGeneration(config), processor


def smolvlm(template=TURNS):
    """It cuts a photo into tiles, more of them if the photo is square."""
    marks = {"image_token": "<image>", "fake_image_token": "<fake>", "end_of_utterance_token": "<end>"}
    text = tokenizer(extra_special_tokens=marks, model_input_names=["input_ids", "attention_mask"])
    images = hf.Idefics3ImageProcessor(size={"longest_edge": 64}, max_image_size={"longest_edge": 32})
    processor = hf.Idefics3Processor(images, text, image_seq_len=4, chat_template=template)
    tokens = {"vocab_size": len(text), "pad_token_id": 0, "eos_token_id": 3, "initializer_range": 0.3}
    config = hf.Idefics3Config(
        vision_config=SMALL | {"image_size": 32, "patch_size": 8},
        text_config=SMALL | tokens | {"model_type": "llama"},
        image_token_id=processor.image_token_id,
        pad_token_id=0,
    )
    return hf.Idefics3ForConditionalGeneration(config), processor


def gemma():
    """It scales its word embeddings, and an image's tokens attend to each other both ways."""
    marks = {"image_token": "<soft>", "boi_token": "<image>", "eoi_token": "<end>"}
    text = tokenizer(extra_special_tokens=marks, model_input_names=["input_ids", "attention_mask"])
    images = hf.Gemma3ImageProcessor(size={"height": 32, "width": 32})
    tokens = {"vocab_size": len(text), "eos_token_id": 3, "head_dim": 8, "num_key_value_heads": 2}
    config = hf.Gemma3Config(
        text_config=SMALL | LOUD | tokens,
        vision_config=SMALL | {"image_size": 32, "patch_size": 8},
        mm_tokens_per_image=4,
        image_token_index=text.image_token_id,
    )
    model = hf.Gemma3ForConditionalGeneration(config)
    torch.nn.init.normal_(model.model.multi_modal_projector.mm_input_projection_weight)
    return model, hf.Gemma3Processor(images, text, chat_template=TURNS, image_seq_length=4)


def lxmert():
    text, layers = tokenizer(), {"l_layers": 1, "x_layers": 1, "r_layers": 1}
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16, "visual_feat_dim": 8}
    return hf.LxmertModel(hf.LxmertConfig(vocab_size=len(text), **sizes, **layers)), text


def resnet():
    config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8], depths=[1, 1], layer_type="basic", num_labels=5)
    return hf.ResNetForImageClassification(config), hf.ConvNextImageProcessor(size={"shortest_edge": 32})


def bert():
    text = tokenizer()
    return hf.BertModel(hf.BertConfig(vocab_size=len(text), **SMALL)), text


def saved(make, folder):
    torch.manual_seed(0)
    for part in make():
        part.save_pretrained(folder)
    return folder
