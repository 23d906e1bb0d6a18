"""A turn with tables. The engine's first reply is the query, and its next the answer."""

from dataclasses import replace

import pytest

import termchat
from termchat.core import protocol as p
from termchat.core.message import DocumentPart
from termchat.runtime import events
from tests.media.test_sheets import workbook
from tests.runtime.test_reading import Chatting, log, modes

TOTAL = "SELECT sum(revenue) FROM sales"


def sales(rows=400, name="sales.csv", day="2026-0{}-15"):
    lines = [f"{day.format(n % 3 + 1)},{['Tea', 'Jam'][n % 2]},{n}.5,fine" for n in range(rows)]
    lines[-9] = lines[-9].replace("fine", "the lid came off on the way")
    return DocumentPart(name, "\n".join(["Day,Item,Revenue,Remark", *lines]).encode())


def chatting(*replies, **options):
    chat = Chatting(**options)
    chat.engine.replies.extend(replies)
    return chat


def source(turn):
    return turn.reply.readings[-1].passages[0]


def warnings(chat):
    return [event.message for event in chat.heard if isinstance(event, events.Noticed)]


@pytest.mark.parametrize(("rows", "total"), [(40, "800"), (2000, "2,000,000")])
async def test_a_long_table_is_queried_whether_it_fits_or_not(rows, total):
    chat = chatting(TOTAL + ";")
    turn = await chat.ask("What is the total?", sales(rows))
    result = f"{TOTAL}\n\n| sum(revenue) |\n|---|\n| {total} |"
    assert vars(source(turn)) == {"name": "sales.csv", "where": "query", "text": result}
    assert turn.reply.readings[0].extent == f"{TOTAL} · all {rows:,} rows"
    asking, answering = chat.prompts
    assert "item TEXT, -- one of 'Tea', 'Jam'" in asking
    assert '"revenue"' in chat.engine.of(p.Generate)[0].sampling.grammar
    assert result in answering
    assert "Jam" not in answering


async def test_a_screenful_goes_whole_with_a_query_for_any_figure():
    assert modes(await chatting().ask("Any thoughts?", sales(12))) == {"sales.csv": "whole"}
    turn = await (chat := chatting(TOTAL)).ask("Total?", sales(12))
    assert [reading.mode for reading in turn.reply.readings] == ["whole", "query"]
    assert sales(12).source.decode().strip() in chat.prompts[-1]
    turn = await chatting(TOTAL).ask("Total?", sales(12), read="query")
    assert modes(turn) == {"sales.csv": "query"}
    assert "No table is attached" in (await chatting().ask("?", log(), read="query")).error.message


async def test_a_follow_up_sees_the_query_before_it_after_a_restart_too():
    first = chatting(TOTAL)
    await first.ask("What is the total?", sales())
    await first.session.saver.flush()
    chat = chatting(TOTAL + " WHERE day LIKE '%-03-%'", path=first.session.saver.path)
    turn = await chat.ask("and in March?")
    assert f"What is the total?\n{TOTAL};\nand in March?" in chat.prompts[0]
    assert source(turn).text.endswith(f"| {sum(n + 0.5 for n in range(2, 400, 3)):,} |")


TEA, JAM, MARCH = "item = 'tea AND cake'", "item = 'jam'", "day LIKE '%-03-%'"


@pytest.mark.parametrize(
    ("before", "question", "written", "run"),
    [
        (TEA, "and in March?", MARCH, f"{TEA} AND {MARCH}"),
        (f"{TEA} AND {MARCH}", "What about jam?", f"{JAM} LIMIT 1", f"{MARCH} AND {JAM} LIMIT 1"),
        (TEA, "and jam?", JAM, JAM),
        (TEA, "How much in March?", MARCH, MARCH),
        (TEA, "Total revenue in March?", MARCH, MARCH),
        (f"{TEA} OR {JAM}", "and in March?", MARCH, MARCH),
    ],
)
async def test_only_a_fragment_keeps_the_conditions_that_it_leaves_unsaid(
    before, question, written, run
):
    chat = chatting(f"{TOTAL} WHERE {before}")
    await chat.ask("What is the revenue?", sales())
    chat.engine.replies.append(f"{TOTAL} WHERE {written};")
    assert (await chat.ask(question)).reply.readings[0].query == f"{TOTAL} WHERE {run}"


@pytest.mark.parametrize(
    ("question", "ending"),
    [
        ("What came in per item?", ""),
        ("Give the revenue of each item.", ""),
        ("Which item brought the most?", " LIMIT 1"),
        ("Which item brought the most per day?", " LIMIT 1"),
    ],
)
async def test_a_question_about_each_group_gets_them_all(question, ending):
    ranked = "SELECT item, sum(revenue) FROM sales GROUP BY item ORDER BY 2 DESC"
    turn = await chatting(f"{ranked} LIMIT 1").ask(question, sales())
    assert turn.reply.readings[0].query == ranked + ending


async def test_a_failed_query_gets_another_try():
    chat = chatting("SELECT sum(takings) FROM sales", TOTAL)
    turn = await chat.ask("What is the total?", sales())
    assert "no such column: takings" in chat.prompts[1]
    assert turn.reply.readings[0].query == TOTAL


async def test_a_list_is_no_answer_to_how_much():
    chat = chatting("SELECT revenue FROM sales", TOTAL)
    assert (await chat.ask("How much came in?", sales())).reply.readings[0].query == TOTAL


async def test_money_is_no_answer_to_how_many():
    chat = chatting(TOTAL, count := "SELECT count(*) FROM sales")
    assert (await chat.ask("How many teas?", sales(41))).reply.readings[0].query == count


async def test_without_a_query_that_runs_the_user_is_told_that_nothing_was_computed():
    chat = chatting()
    assert modes(await chat.ask("What is the total?", sales(2000))) == {"sales.csv": "passages"}
    assert "not computed" in warnings(chat)[0]
    assert "no query" in (await chatting().ask("Total?", sales(), read="query")).error.message


async def test_words_that_a_query_misses_are_found_with_their_header():
    chat = chatting("SELECT item FROM sales WHERE remark = 'lid'")
    turn = await chat.ask("Which one lost its lid?", sales(2000))
    found = turn.reply.readings[0].passages
    assert any("the lid came off" in each.text for each in found)
    assert all(each.text.startswith("Day,Item,Revenue,Remark\n") for each in found)


async def test_a_remote_without_grammars_is_asked_in_plain_words():
    chat = chatting(f"Here it is:\n```sql\n{TOTAL}\n```", remote=True)
    model = chat.session.model
    model.info = replace(await model.load(), unsupported=frozenset({"grammar"}))
    assert (await chat.ask("Total?", sales())).reply.readings[0].query == TOTAL
    assert not chat.engine.of(p.Generate)[0].sampling.grammar


async def test_an_ambiguous_column_is_named_only_when_a_query_needs_it():
    in_march = TOTAL + " WHERE strftime('%m', day) = '03'"
    chat = chatting(TOTAL, "Fine.", in_march, in_march)
    assert not (await chat.ask("Total?", sales(day="01/0{}/2026"))).error
    assert (await chat.ask("In March?")).error.message == (
        'The column "Day" of sales.csv is ambiguous: 01/02/2026 may be 2026-02-01 or 2026-01-02. '
        'Add "day first" or "month first" to your message.'
    )
    assert source(await chat.ask("In March? Day first.")).text.endswith("| 26,666.5 |")


async def test_a_folder_joins_its_files_and_sheets_and_still_searches_its_prose(tmp_path):
    (shop := tmp_path / "shop").mkdir()
    (shop / "sales.csv").write_bytes(sales().source)
    (shop / "log.txt").write_bytes(log().source)
    rates = workbook([["Item", "Tax"], ["Tea", 0.125], ["Jam", 0]], {"B2": "0.0"})
    (shop / "rates.xlsx").write_bytes(rates)
    chat = chatting("SELECT sum(revenue * tax) FROM sales")
    turn = await chat.ask("What tax is due on the revenue?", shop)
    assert source(turn).text.endswith("| 4,987.5 |")
    assert source(turn).name == "shop/rates.xlsx, shop/sales.csv"
    turn = await chat.ask("Who was it that painted the lamp at the harbour?")
    assert modes(turn) == {"shop/": "passages"}


async def test_a_file_that_is_attached_again_is_queried_as_it_is_now():
    chat = chatting(TOTAL, "Fine.", TOTAL)
    await chat.ask("Total?", sales(40))
    assert source(await chat.ask("And now?", sales(100))).text.endswith("| 5,000 |")
    assert chat.prompts[2].count("CREATE TABLE") == 1


async def test_a_summary_of_a_long_table_is_computed():
    chat = chatting()
    turn = await chat.ask("Summarise this.", sales(2000))
    assert "max(revenue)" in turn.reply.readings[0].query
    assert len(chat.prompts) == 1


@pytest.mark.parametrize("saved", [False, True])
async def test_tables_are_on_disk_only_under_their_saved_conversation(saved):
    chats = [chatting(TOTAL, keep=saved) for _ in range(2)]
    workspace = chats[0].runtime.workspace
    for chat in chats:
        await chat.ask("Total?", sales())

    def kept():
        files = (each for each in workspace.folders.cache.rglob("*") if each.is_file())
        return sum(b"the lid came off" in each.read_bytes() for each in files)

    for left, chat in zip((2, 1), chats, strict=True):
        assert kept() == left * saved
        workspace.cache.forget(chat.session.saver.owner)
    assert kept() == 0


def test_a_real_model_gets_the_total_and_follows_up(tool_model, tmp_path):
    (file := tmp_path / "sales.csv").write_bytes(sales(2000).source)
    with termchat.load(tool_model.path, threads=1) as model:
        chat = model.chat(temperature=0, max_tokens=60)
        first = chat.send("What is the total revenue from tea?", attach=file).answer()
        second = chat.send("and from jam?").answer()
    assert "999500" in first.text.replace(",", "")
    assert "1000500" in second.text.replace(",", "")


def months(day="2026-0{}-15"):
    texts = ("Day,Revenue\n" + f"{day.format(month)},{month}\n" * 30 for month in range(1, 9))
    return [DocumentPart(f"m{n}.csv", text.encode()) for n, text in enumerate(texts, 1)]


@pytest.mark.parametrize(
    ("day", "question", "total", "warned"),
    [
        ("2026-0{}-15", "What is the total revenue?", "1,080", False),
        ("2026-0{}-15", "What is the total revenue of m3?", "90", False),
        ("2026-0{}-15", "What is the total revenue in March?", "90", True),
        ("2026-01-15", "What is the total revenue?", "90", True),
    ],
)
async def test_a_total_over_like_files_is_of_them_all_or_has_a_warning(
    day, question, total, warned
):
    chat = chatting("SELECT sum(revenue) FROM m3")
    assert source(await chat.ask(question, *months(day))).text.endswith(f"| {total} |")
    assert any("leaves out 7 tables" in each for each in warnings(chat)) == warned


async def test_a_follow_up_on_a_series_builds_on_the_query_as_it_was_written():
    chat = chatting("SELECT sum(revenue) FROM m3")
    await chat.ask("What is the total revenue?", *months())
    chat.engine.replies.append(f"SELECT sum(revenue) FROM m3 WHERE {MARCH.replace('3', '5')}")
    assert source(await chat.ask("and in May?")).text.endswith("| 150 |")
    assert "SELECT sum(revenue) FROM m3;" in chat.prompts[-2]


async def test_the_last_query_is_not_taken_again_for_a_question_about_another_column():
    rows = [["Item", "Sold", "Spoiled"], *[["Pear", 5, 1]] * 30]
    chat = chatting(sold := "SELECT sum(sold) FROM sales")
    await chat.ask("What is the total?", DocumentPart("sales.xlsx", workbook(rows)))
    chat.engine.replies.extend([sold, "SELECT sum(spoiled) FROM sales"])
    assert source(await chat.ask("How many were spoiled?")).text.endswith("| 30 |")


CLIENTS, SUPPLIERS = (
    [["Client", "Revenue"], *[["Ash", 100]] * 30],
    [["Supplier", "Cost"], *[["Gas", 7]] * 9],
)


def as_files(rows):
    text = "".join(",".join(map(str, row)) + "\n" for row in rows)
    return DocumentPart("sales.xlsx", workbook(rows)), DocumentPart("sales.csv", text.encode())


@pytest.mark.parametrize(
    "between", [[[]], [["Total", 3000], [], [], ["Bills 2026"]], [[], ["Bills"], []]]
)
async def test_tables_below_one_another_are_read_apart(between):
    for file in as_files([["Shop"], [], *CLIENTS, *between, *SUPPLIERS]):
        for query, total in ((TOTAL, "3,000"), ("SELECT sum(cost) FROM supplier", 63)):
            chat = chatting(query)
            assert source(await chat.ask("What is the total?", file)).text.endswith(f"| {total} |")
            assert not warnings(chat)


@pytest.mark.parametrize(
    "first", [["Client", "Revenue"], ["Elm", "n/a"], ["North"], ["May", "Revenue"]]
)
async def test_a_table_goes_on_after_an_empty_row(first):
    for file in as_files([*CLIENTS, [], first, *CLIENTS[1:]]):
        reply = await chatting(TOTAL).ask("What is the total revenue?", file)
        assert "| 6,000 |" in source(reply).text


async def test_a_second_table_with_no_empty_row_above_it_gets_a_warning():
    rows = [*CLIENTS, *SUPPLIERS]
    chat = chatting(TOTAL)
    await chat.ask("What is the total revenue?", DocumentPart("sales.xlsx", workbook(rows)))
    assert '"Supplier, Cost" in sales seems to head a second table' in warnings(chat)[0]
