"""Search and the codec change no fact, and a summary has its references' layout."""

import json
import textwrap
from types import SimpleNamespace

import pytest
import tensorflow as tf

from tests import support
from tfsumm import api
from tfsumm.checking.unsupported import unsupported_in
from tfsumm.decoding.ranking import scorers
from tfsumm.decoding.request import request_for
from tfsumm.decoding.search import repeats
from tfsumm.decoding.search.hypotheses import Hypotheses
from tfsumm.decoding.search.whole_sentences import only_whole
from tfsumm.model import networks
from tfsumm.model.compute import wide
from tfsumm.storage.opening import load_model
from tfsumm.storage.trained import TrainedModel
from tfsumm.text import layout
from tfsumm.text.casing import CASINGS
from tfsumm.text.encoding import Articles
from tfsumm.text.headings import without_last_headings

CHECKPOINT = "hf:google/flan-t5-small"


def case(name):
    return support.json_lines((support.ROOT / "tests/cases/text" / f"{name}.jsonl").read_text())


@pytest.fixture(scope="module")
def flan():
    try:
        return load_model(CHECKPOINT)
    except api.UserError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip(f"needs the network, to download {CHECKPOINT}")


@pytest.fixture(scope="module")
def tokenizer(flan):
    return networks.tokenizer_for(flan.model_config)


def test_the_checkpoint_writes_the_articles_own_numbers_and_words(flan, tokenizer, tmp_path):
    names = ("spliced_words", "fractions", "repeated_phrase", "abbreviation_breaks", "short_inputs")
    rows = [row for name in names for row in case(name)]
    rows += [
        {"article": "The dose is 10⁴ units a day, and it is given for a week.", "must_have": "10⁴"}
    ]
    done = support.run_here(
        "summarize", model=CHECKPOINT, input=support.write_rows(tmp_path / "a.jsonl", rows)
    )
    for row, found in zip(rows, support.json_lines(done.stdout), strict=True):
        assert row.get("must_have", "") in found["summary"]
        assert row.get("must_not_have", "\0") not in found["summary"]
        assert len(found["summary"].split()) <= len(row["article"].split()) + 4
    assert not tokenizer.fits_language([rows[0]["article"]])
    assert tokenizer.fits_language([row["article"] for row in rows[1:]])


@pytest.mark.parametrize(
    ("name", "casing"),
    [
        ("numbered_list", "sentence"),
        ("symbol_not_in_article", "sentence"),
        ("title_case_acronym", "title"),
    ],
)
def test_a_reference_can_be_written_as_it_is(tokenizer, name, casing):
    row = case(name)[0]
    assert support.through(tokenizer, row["article"], row["summary"], casing) == row["summary"]


@pytest.mark.parametrize(
    ("summary", "casing"),
    [
        (
            "PLAN\n\n• Take 1½ tablets → review\n• Keep it <5\n\nAnn agreed. Bob did not.",
            "sentence",
        ),
        ("DECISIONS:\n1. THE POOL OPENS. FEES RISE\n2. NO MORE", "capitals"),
    ],
)
def test_headings_bullets_and_paragraphs_come_out_as_they_went_in(tokenizer, summary, casing):
    assert (
        support.through(tokenizer, "Take 1½ tablets. The pool opens.", summary, casing) == summary
    )


def test_a_heading_and_a_lists_number_are_no_claim():
    row = case("numbered_list")[0]
    texts = [row["summary"], "FINAL NOTES\nThe museum opens in May.", "It opens with 2 rooms."]
    assert unsupported_in([row["article"]] * 3, texts) == [[], ["May"], ["2"]]


@pytest.mark.parametrize("width", range(45, 90, 9))
def test_a_reference_that_is_merely_wrapped_is_one_line(width):
    paragraph = " ".join(row["article"] for row in support.stories(3))
    kept = ["Decisions:", "- The museum opens in August, after the long repairs", "- Fees rise"]
    assert layout.unwrapped(textwrap.fill(paragraph, width)) == paragraph
    for lines in (kept, [row["article"] for row in support.stories(3)]):
        assert layout.unwrapped("\n".join(lines)) == "\n".join(lines)


def test_a_styles_form_is_a_number_that_its_references_give():
    form = "Ann tells Bob that it rains. Ann tells Bob that he may go."
    assert layout.banned_repeat([("Ann: Rain.", form)] * 9 + [("x", "a b c d e f " * 2)]) == 5
    assert layout.banned_repeat([(form, form)]) == 3


def ids_of(tokenizer, text, symbols=(), article="x"):
    read = tokenizer.articles(tf.constant([article]))
    form = (tf.constant([CASINGS.index("sentence")]), tf.constant([layout.all_slots(symbols)]))
    ids, _, lengths = tokenizer.summaries(tf.constant([text]), *read, *form)
    return ids[:, None, : lengths[0] - 1], read, form


@pytest.mark.parametrize(
    ("article", "summary", "banned_repeat", "is_loop"),
    [
        ("x", "take it twice a day and then twice a day", 0, True),
        ("twice a day or twice a day", "take it twice a day and then twice a day", 0, False),
        ("twice a day or twice a day", "twice a day or twice a day and then twice a day", 0, True),
        ("x", "Ann tells Bob that it will rain today and Ann tells Bob that", 6, False),
        ("x", "Ann tells Bob that it will rain today and Ann tells Bob that it will", 6, True),
        ("x", "so Ann tells Bob Ann tells Bob", 6, True),
    ],
)
def test_a_last_word_is_a_loop_unless_the_article_or_the_form_has_it(
    tokenizer, article, summary, banned_repeat, is_loop
):
    ids = wide(ids_of(tokenizer, summary)[0])
    allowed = repeats.AllowedRepeats.of(
        tokenizer, tokenizer.articles(tf.constant([article]))[0], [banned_repeat]
    )
    assert bool(repeats.loops(tokenizer, ids[..., :-1], ids[..., -1:], 3, allowed)) == is_loop


@pytest.mark.parametrize(
    ("summary", "cut", "forced_at", "expected"),
    [
        ("Ann met Dr. Lee. She paid 3.5 dollars to Mr. Bob for", True, None, "Ann met Dr. Lee."),
        ("Plan:\n1. Rest\n2. Take the", True, None, "Plan:\n1. Rest"),
        ("Ann met Bob and", True, None, "Ann met Bob and"),
        ("Ann left. Bob stayed", False, None, "Ann left. Bob stayed"),
        ("Ann left. Ann came. Bob stayed.", False, 4, "Ann left. Bob stayed."),
        (
            "Ann left. Bob came. Ann left. Bob came back.",
            False,
            None,
            "Ann left. Bob came. Bob came back.",
        ),
        ("Turn left. Go on. Turn left.", False, None, "Turn left. Go on. Turn left."),
        ("Ann met Bob. Bob met Ann.", False, None, "Ann met Bob. Bob met Ann."),
        ("Arm\nNo pain.\nLeg\nNo pain.", False, None, "Arm\nNo pain.\nLeg\nNo pain."),
        ("A\nFine.\nB\nFine.\nC\nFine.\nD", False, None, "A\nFine.\nB\nFine.\nC\nFine.\nD"),
        ("Turn left. " * 3 + "Stop. So", True, None, "Turn left. " * 3 + "Stop."),
        ("Plan\nRest.\nPlan\nRest.\nEat.\nRest.\nPlan\nRe", True, None, "Plan\nRest.\nPlan\nEat."),
        ("Arm\nCut.\nLeg\nFine.\nArm\nCut.\nLeg\nOn", True, None, "Arm\nCut.\nLeg\nFine."),
        ("Ann left. She saw Bob" + ".C" * 20 + ". Bob stayed.", False, None, "Ann left."),
        ("Ann left. She paid 1000000000.", False, None, "Ann left. She paid 1000000000."),
        ("Plan\nAnn came.\n\nBob stayed.", False, 3, "Plan\nBob stayed."),
    ],
)
def test_a_sentence_that_was_cut_forced_or_doubled_is_dropped(
    tokenizer, summary, cut, forced_at, expected
):
    article = "Turn left. Go on. Turn left. Ann left. Stop."
    ids, read, form = ids_of(tokenizer, summary, layout.LINE_BREAKS, article)
    scores = tf.range(ids.shape[2])[None, None] == (forced_at or -1)
    found = Hypotheses(
        ids, ids, ids, scores, tf.constant([[ids.shape[2]]]), 0, tf.constant([[cut]])
    )
    found = only_whole(tokenizer, found, read[0])
    text = tokenizer.write(found.ids, found.lengths, found.ids, *read, *form).text
    assert text.numpy()[0, 0].decode() == expected


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        ("COMPLAINT\n\nKnee pain.", "\n\nHISTORY OF PRESENT ILLNESS"),
        ("Knee pain.", "\n\nASSESSMENT AND PLAN\n\nNext steps:"),
        ("Tests:\n- blood\n- EKG", ""),
        ("Tests:\n1. MRI", ""),
        ("Buy these:\nmilk\nbrown bread", ""),
        ("OIL RISES\nGOLD FALLS", ""),
        ("Plan:", ""),
    ],
)
def test_a_last_heading_is_dropped_and_a_last_item_is_not(text, ending):
    assert without_last_headings(tf.constant(text + ending)).numpy().decode() == text


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_models_tuned_minimum_no_longer_pads(version):
    model = load_model(str(support.RELEASED.parent / f"format-{version}" / "run"))
    card = json.loads(json.dumps(model.metadata())) | {"format_version": version}
    card["styles"]["target"]["min_length"] = 9
    card["styles"]["target"]["length_penalty"] = 2.0
    opened = TrainedModel.from_metadata(card, model.weights, model.pretrained)
    assert opened.styles["target"].generation.min_length == model.decode.min_dec_steps == 2
    assert opened.styles["target"].generation.length_penalty == (1 if model.pretrained else 2)


@pytest.mark.usefixtures("may_stutter")
def test_a_checkpoints_own_minimum_follows_the_article():
    from tfsumm.decoding.summarizer import Summarizer

    model = support.random_adapted(support.CHECKPOINTS / "t5")
    for name in ("attention/query", "offset/attention/query"):
        model.weights[name][:] = 0
    style = model.styles["source"].replace(min_length=9, length_penalty=0.0)
    summarizer, articles = Summarizer(model), ["Ann met.", "Ann and Bob agreed on the launch. " * 9]
    fixed = style.replace(min_share=0)
    lengths = [
        [len(s.tokens) for s in summarizer.summarize(articles, "source", own)]
        for own in (style, fixed)
    ]
    assert lengths[0][0] < 9 <= min(lengths[0][1], *lengths[1])


def test_a_name_past_what_was_read_is_not_unsupported():
    def unsupported(rest):
        read = "The owl went to the market."
        request = request_for(tf.constant([read]), [("", support.style("plain", 0, 9, 1.0))], [0])
        found = Hypotheses(
            *[tf.ones([1, 1, 1], kind) for kind in (tf.int32, tf.int32, tf.float32)],
            [[[False]]],
            tf.constant([[1]]),
            tf.zeros([1, 1]),
            [[False]],
        )
        written, articles = (
            SimpleNamespace(spelled=tf.constant([["owl on Monday"]])),
            Articles(*map(tf.constant, ([[1]], [[0]], [1]))),
        )
        request = request._replace(document=tf.constant([read + rest]))
        return scorers.score(
            (found, written), SimpleNamespace(articles=articles), request, True
        ).unsupported.numpy()[0, 0]

    assert (unsupported(""), unsupported(" It was Monday.")) == (b"Monday", b"")
