from termchat.core.message import ImagePart, Message, ToolCallPart, ToolResultPart

PICTURE = ImagePart("plot.png", b"x")


def test_a_reply_with_only_a_call_is_not_blank_and_keeps_it_when_revised():
    reply = Message.of("assistant", tool_calls=[ToolCallPart("c1", "git.git_log")])
    assert not reply.is_blank
    assert reply.revised(text="Looking.", thinking="Hm").tool_calls == reply.tool_calls


def test_a_result_is_the_text_of_its_message_and_stays_a_result_when_revised():
    message = Message.of_result(ToolResultPart("c1", "No such file", error=True), [PICTURE])
    assert (message.role, message.text, message.images) == ("tool", "No such file", [PICTURE])
    assert message.revised(id=3).parts == message.parts
    assert message.revised(text="Gone").parts == (PICTURE, ToolResultPart("c1", "Gone", True))
    assert message.revised(tool_result=ToolResultPart("c1", "Found")).text == "Found"
