"""The amount rule doubts a wrong amount, and only one that it has understood."""

import datetime
import random

import pytest
import tensorflow as tf

from tests import support
from tests.chat import stand_in
from tfsumm import api
from tfsumm.checking import evidence

TABLE = "Sales by year.\nShop | 2029 | 2030\nHarbour | 14 | 25\nOrchard | 31 | 48"


def are_wrong(articles, summaries):
    found = evidence.finder()(tf.constant(articles), tf.constant(summaries))
    return found.has_wrong_amount.numpy().tolist()


def test_a_wrong_amount_scores_0_though_the_checker_says_yes():
    rows = support.cases("amounts.jsonl")
    with stand_in.running() as server:
        server.answer = lambda _: stand_in.completion("1: yes\n2: yes\n3: yes\n4: yes")
        found = api.check(
            *([row[key] for row in rows] for key in ("article", "summary")), server.name
        )
    supports = {row["id"]: each.support for row, each in zip(rows, found, strict=True)}
    assert supports == {row["id"]: float(row["supported"]) for row in rows}


@pytest.mark.parametrize(
    ("article", "right", "wrong"),
    [
        ("It owes €2,500 million.", "It owes 2.5bn euros.", "It owes $2.5bn."),
        ("It owes $1,234,000.", "It owes $1.2m.", "It owes $1.3m."),
        ("It owes 1.234,56 euros.", "It owes €1,234.56.", "It owes €56."),
        ("It owes 1.500 euros.", "It owes €1,500.", "It owes €15."),
        ("It owes 12,50,000 rupees.", "It owes 12.5 lakh rupees.", "It owes 12.5 rupees."),
        ("The city has 5 million people.", "It has 5m people.", "It has 5 people."),
        ("Sales, in millions: $48 in May.", "Sales were $48 million.", "Sales were $84 million."),
        ("It rose from $4 to $6 million.", "It rose from $4 million.", "It rose to $6 billion."),
        ("take six hundred milligrams", "Take 0.6 g.", "Take 650 mg."),
        ("Give 5 ml now.", "Give five millilitres.", "Give five litres."),
        ("Give 1,500 mg now.", "Give 1.5 g now.", "Give 1.5 mg now."),
        ("Give 1/2 mg now.", "Give 0.5 mg now.", "Give 5 mg now."),
        ("Give 40 µg now.", "Give 40 mcg now.", "Give 40 g now."),
        ("It is 5 miles away.", "It is 8 km away.", "It is 5 km away."),
        ("Rates rose 25 basis points.", "Rates rose 0.25 percentage points.", "Rates rose 25%."),
        ("Keep it at −20 °C.", "It must be kept at minus twenty.", "It must be kept at 20 °C."),
        ("Growth was -4.5%.", "Output fell 4.5%.", "Growth was +4.5%."),
        ("The balance is $50.", "The balance is 50 dollars.", "The balance is -$50."),
        ("Come back in fourteen days.", "Come back in 2 weeks.", "Come back in 14 weeks."),
        ("Rest for 4 to 6 weeks.", "Rest for up to 6 weeks.", "Rest for 6 weeks."),
        ("Rest for 4-6 weeks.", "Rest for 4 to 6 weeks.", "Rest for 4 to 8 weeks."),
        ("Pay rose from 4 to 6 dollars.", "Pay rose to $6.", "Pay rose to 6%."),
        (
            "Northern rents fell 3%, while wages fell 8%.",
            "Wages fell 8%.",
            "Northern rents fell 8%.",
        ),
        (TABLE, "Orchard sold 48 in 2030.", "Orchard sold 48 in 2029."),
        (TABLE, "Harbour sold 25 in 2030.", "Harbour sold 48 in 2030."),
        ("Meet in Room 12 at Gate 4.", "Meet in Room 12.", "Meet in Room 4."),
        ("Her pressure is 120/80.", "Her pressure is 120 over 80.", "Her pressure is 120/90."),
        (
            "It began in March 2020.",
            "Speaker 2 says the two met in 03/2020.",
            "It began in 04/2020.",
        ),
        ("It is due on Jan. 5.", "It is due on the 5th of January.", "It is due on June 5."),
        ("It is due on 3/4/2025.", "It is due on 3 April 2025.", "It is due on 3 May 2025."),
        ("It is due on 3/4/2025.", "It is due in 2025.", "It is due in 2026."),
        ("On March 3, 250 people came.", "250 people came on 3 March.", "350 people came."),
        ("In March 12 people died.", "12 people died.", "21 people died."),
        ("All 12 may attend.", "12 people can attend.", "13 people can attend."),
        ("let us meet at three thirty", "They meet at 3:30 p.m.", "They meet at 5:15 p.m."),
        ("It opens at noon.", "It opens at 12 pm.", "It opens at 2 pm."),
        ("It opens at 9:30.", "It opens at 9.30pm.", "It opens at 9:45."),
        ("She had covid in the spring.", "She had COVID-19.", "She had 19 colds."),
    ],
)
def test_an_amount_is_its_sign_value_and_unit_and_belongs_to_its_measure(article, right, wrong):
    assert are_wrong([article] * 2, [right, wrong]) == [False, True]


@pytest.mark.parametrize(
    ("article", "summary"),
    [
        ("It has 1 200 seats.", "It has 1,200 seats."),
        ("Take ½ mg.", "Take 0.5 mg."),
        ("It took an hour and a half.", "It took 90 minutes."),
        ("Half of them left.", "50% of them left."),
        ("It has 3e6 cells.", "It has 3 million cells."),
        ("Use lanes 1,2,3 today.", "Use lane 2."),
        ("We meet on the eleventh of march.", "They meet on 3/11."),
        ("It is due in a week.", "Step 1:\n- It is due in a week."),
    ],
)
def test_a_form_that_is_not_understood_is_left_to_the_checker(article, summary):
    assert are_wrong([article], [summary]) == [False]


def test_any_form_of_a_moment_supports_any_other_and_not_a_later_one():
    dice = random.Random(0)
    days = [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%B %-d, %Y",
        "%-d %B %Y",
        "%b. %-d, %Y",
        "%d-%b-%Y",
    ]
    times = ["%H:%M", "%-I:%M %p", "%-I.%M%P", "%H:%M:%S"]
    rows = []
    for forms in [days, times] * 40:
        moment = datetime.datetime(2001, 1, 1) + datetime.timedelta(minutes=dice.randrange(10**7))
        later = moment + datetime.timedelta(days=400, minutes=7)
        rows += [
            [
                f"It came on {each.strftime(dice.choice(forms))} by van."
                for each in (moment, claimed)
            ]
            for claimed in (moment, later)
        ]
    assert are_wrong(*map(list, zip(*rows, strict=True))) == [False, True] * 80


def test_no_text_makes_the_rule_fail():
    dice = random.Random(0)
    parts = [*"0123456789.,:/-$ _", "\ue001", "\ue002", "\0", "9" * 40, "May", "pm", "m", "D_", "²"]
    texts = ["It is " + "".join(dice.choices(parts, k=30)) for _ in range(100)]
    assert len(are_wrong(texts, texts[::-1])) >= 100


@pytest.mark.parametrize(
    ("claim", "document", "asked"),
    [
        ("It made $1.2 billion.", "It made $1,200 million.", "It made $1,200 million."),
        ("Take 2 g for 3 days.", "Take 2000 mg for 3 days.", "Take 2000 mg for 3 days."),
        ("It made $1.2 billion.", "It made $1.23 billion.", None),
        ("Take 250 mg.", "Take 250 mcg.", None),
        ("It has 4 doors.", "It is red.", None),
    ],
)
def test_the_network_is_asked_in_the_documents_own_units(claim, document, asked):
    cases = evidence.finder()(tf.constant([document]), tf.constant([claim]))
    assert cases.claims[0] == claim and f'"{asked or claim}"' in cases.questions[0].numpy().decode()
