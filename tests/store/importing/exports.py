"""Builds data exports in the shapes that ChatGPT and Claude give them."""

import json
import zipfile

from tests.support.samples import disc, encoded

RED, BLUE = (encoded(disc(colour, (16, 16))) for colour in ("red", "blue"))
MARCH_2024 = 1709285400.25
CITATION = "\ue200cite\ue202turn0search1\ue201"
NO_PARENT = "00000000-0000-4000-8000-000000000000"


def node(parent, role, *parts, at=0, to="all", content=None, **metadata):
    message = {
        "author": {"role": role, "name": None, "metadata": {}},
        "create_time": MARCH_2024 + at,
        "content": content or {"content_type": "text", "parts": list(parts)},
        "metadata": metadata,
        "recipient": to,
    }
    return {"parent": parent, "message": message}


def gpt_chat(title, head, **nodes):
    mapping = {"root": {"parent": None, "message": None}, **nodes}
    about = {"title": title, "create_time": MARCH_2024, "conversation_id": f"id-{title}"}
    return about | {"mapping": mapping, "current_node": head}


def image(pointer, **metadata):
    return {"content_type": "image_asset_pointer", "asset_pointer": pointer, "metadata": metadata}


def chatgpt():
    hidden = {"is_visually_hidden_from_conversation": True}
    about = {"about_user_message": "I sail.", "about_model_message": "Be brief."}
    thoughts = {"content_type": "thoughts", "thoughts": [{"summary": "Hm", "content": "The moon."}]}
    references = [{"matched_text": CITATION, "alt": "([Tables](https://example.org))"}]
    references += [{"matched_text": " ", "alt": "sources"}]
    answer = f'At noon in \ue200entity\ue202["city","Tromsø"]\ue201. {CITATION}'
    tides = gpt_chat(
        "Tides",
        "thanks",
        system=node("root", "system", "", **hidden),
        about=node("system", "user", user_context_message_data=about, **hidden),
        question=node("about", "user", "When is high tide?", at=1),
        retry=node("question", "assistant", "At", at=9, finish_details={"type": "interrupted"}),
        thought=node("question", "assistant", at=2, content=thoughts),
        call=node("thought", "assistant", at=3, to="web", content={"content_type": "code"}),
        result=node("call", "tool", "A long web page", at=4),
        reply=node(
            "result", "assistant", answer, at=5, model_slug="o3", content_references=references
        ),
        thanks=node("reply", "user", "Thanks", at=6),
        edit=node("about", "user", "When is low tide?", at=20),
    )
    uploads = [{"id": "file-Red", "name": "buoy.png"}, {"id": "file-Gone", "name": "chart.pdf"}]
    canvas = json.dumps({"name": "tide", "type": "code/python", "content": "print(12)"})
    pictures = gpt_chat(
        "Pictures",
        "done",
        ask=node("root", "user", image("file-service://file-Red"), "In blue", attachments=uploads),
        call=node("ask", "assistant", "{}", at=1, to="dalle.text2im"),
        drawn=node("call", "tool", image("sediment://file_00b1", dalle={"prompt": "blue"}), at=2),
        canvas=node("drawn", "assistant", canvas, at=3, to="canmore.create_textdoc"),
        done=node("canvas", "assistant", "Here it is.", at=4),
    )
    return [tides | {"is_starred": True}, pictures | {"is_archived": True}, gpt_chat("New", "root")]


GPT_FILES = {"file-Red-buoy.png": RED, "user-x/file_00b1.dat": BLUE, "user.json": "{}"}


def turn(uuid, parent, sender, *content, at=0, **more):
    blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in content]
    made = {"uuid": uuid, "sender": sender, "created_at": f"2025-06-01T10:00:{at:02}.000000Z"}
    made |= {"text": "This block is not supported on your current device yet.", "content": blocks}
    return made | ({"parent_message_uuid": parent} if parent else {}) | more


def claude():
    def use(name, **arguments):
        return {"type": "tool_use", "name": name, "input": arguments}

    files = {
        "attachments": [{"file_name": "minutes.pdf", "extracted_content": "The pier is closed."}],
        "files": [{"file_name": "minutes.pdf"}, {"file_name": "pier.jpg"}],
    }
    written = use(
        "artifacts", command="create", title="Sign", language="html", content="<b>Shut</b>"
    )
    changed = use("artifacts", command="update", id="sign", old_str="Shut", new_str="Closed")
    thinking, result = {"type": "thinking", "thinking": "A sign."}, {"type": "tool_result"}
    branched = [
        turn("q", NO_PARENT, "human", "Make a sign", **files),
        turn("a", "q", "assistant", "No.", at=1),
        turn("b", "q", "assistant", thinking, use("web_search"), result, written, changed, at=2),
    ]
    tagged = 'So:\n<antArtifact language="sh" title="List">\nls\n</antArtifact>'
    in_order = [turn("c", None, "human", text="Café?"), turn("d", None, "assistant", text=tagged)]
    return [
        {
            "uuid": "1",
            "name": "Sign",
            "created_at": "2025-06-01T10:00:00Z",
            "chat_messages": branched,
        },
        {"uuid": "2", "name": "", "created_at": "2024-01-01T00:00:00Z", "chat_messages": in_order},
    ]


def zipped(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data if isinstance(data, str | bytes) else json.dumps(data))
    return path
