"""Sixty small jobs in five made-up projects, each with the outcome that finishes it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

Files = Mapping[str, str]
Check = Callable[[Files, str, str], bool]
"""Whether a file is right, given the project as it was, the file's path and its text now."""


@dataclass(frozen=True)
class Job:
    project: str
    request: str
    says: str = ""
    """A pattern that the answer holds."""
    never: str = ""
    """A pattern that it does not hold, so that reciting everything is no answer."""
    files: Mapping[str, Check] = field(default_factory=dict)
    """The files that have to change. Any other that changes, comes or goes fails the job."""

    def is_done(self, answer: str, after: Files) -> bool:
        before = PROJECTS[self.project]
        others = (before.keys() | after.keys()) - self.files.keys()
        return (
            _has(self.says, answer)
            and not (self.never and _has(self.never, answer))
            and all(before.get(path) == after.get(path) for path in others)
            and all(p in after and check(before, p, after[p]) for p, check in self.files.items())
        )


def swapped(*pairs: tuple[str, str]) -> Check:
    """The file is as it was, but for these replacements."""

    def check(before: Files, path: str, text: str) -> bool:
        wanted = before[path]
        for old, new in pairs:
            assert old in wanted
            wanted = wanted.replace(old, new)
        return _lines(text) == _lines(wanted)

    return check


def gained(pattern: str) -> Check:
    """The file has all its lines, in order, and one more that matches."""

    def check(before: Files, path: str, text: str) -> bool:
        old, new = _lines(before[path]), _lines(text)
        return any(_has(pattern, new[n]) and new[:n] + new[n + 1 :] == old for n in range(len(new)))

    return check


def holding(pattern: str) -> Check:
    return lambda _before, _path, text: _has(pattern, text.strip())


def copy_of(source: str) -> Check:
    return lambda before, _path, text: _lines(text) == _lines(before[source])


def _has(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text, re.IGNORECASE | re.DOTALL))


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.splitlines() if line.strip()]


# fmt: off
_SERVICE = {
    "AGENTS.md": "# Notes for assistants\n\nRun the tests with `tox -e unit`.\n"
                 "Indent Python with four spaces.\n",
    "README.md": "# Ferry\n\nFerry sells tickets for the harbour boats.\n\n"
                 "Maintained by Ingrid Solberg.\nLicence: MIT\n",
    "config.ini": "[server]\nhost = localhost\nport = 8080\ndebug = true\n\n"
                  "[database]\nname = ferry\ntimeout = 30\n",
    "requirements.txt": "flask==3.0.2\nrequests==2.31.0\n",
    "ferry/app.py": "from ferry.prices import ticket_price\n\nVERSION = \"1.4.2\"\n\n\n"
                    "def quote(age):\n    print(\"quoting\")\n    return ticket_price(age)\n",
    "ferry/prices.py": "BASE_FARE = 12\nCHILD_AGE = 16\n\n\ndef ticket_price(age):\n"
                       "    if age < CHILD_AGE:\n        return BASE_FARE / 2\n"
                       "    return BASE_FARE\n",
    "ferry/mail.py": "SENDER = \"tickets@ferry.example\"\n\n\ndef send_receipt(address):\n"
                     "    # TODO: retry when the server is busy\n"
                     "    return f\"Sent to {address}\"\n",
    "tests/test_prices.py": "from ferry.prices import ticket_price\n\n\n"
                            "def test_adult():\n    assert ticket_price(40) == 12\n",
}
_HOME = {
    "shopping.txt": "milk\neggs\nbread\ncoffee\n",
    "todo.md": "# To do\n\n- [ ] Call the plumber\n- [ ] Renew the passport\n"
               "- [x] Pay the rent\n- [ ] Water the plants\n",
    "contacts.csv": "name,phone,city\nAmara Obi,555-0142,Leeds\nJonas Weber,555-0177,Bremen\n"
                    "Mei Tanaka,555-0109,Osaka\n",
    "recipes/pancakes.md": "# Pancakes\n\n- 200 g flour\n- 3 eggs\n- 400 ml milk\n\n"
                           "Rest the batter for 20 minutes, then fry.\n",
    "recipes/soup.md": "# Lentil soup\n\n- 250 g lentils\n- 1 onion\n- 2 tsp cumin\n\n"
                       "Simmer for 35 minutes.\n",
    "notes/car.txt": "The car is a blue Skoda.\nIts next service is on 14 May.\n"
                     "The tyres need 2.3 bar.\n",
    "notes/holiday.txt": "We fly to Lisbon on 9 August.\nThe hotel is the Casa Azul.\n"
                         "Booking reference: QX7731\n",
}
_SITE = {
    "package.json": "{\n  \"name\": \"bakery-site\",\n  \"version\": \"2.1.0\",\n"
                    "  \"scripts\": {\n    \"start\": \"vite\",\n"
                    "    \"test\": \"vitest\"\n  }\n}\n",
    "index.html": "<!doctype html>\n<html>\n<head>\n  <title>Rosa's Bakery</title>\n</head>\n"
                  "<body>\n  <h1>Fresh bred every day</h1>\n  <p>Open from 7 to 15.</p>\n"
                  "</body>\n</html>\n",
    "about.html": "<h1>About us</h1>\n<p>Rosa Marin founded the bakery in 1987.</p>\n",
    "css/style.css": "body {\n  color: black;\n  font-size: 16px;\n}\n\n"
                     "h1 {\n  color: brown;\n  margin: 0;\n}\n",
    "js/cart.js": "const MAX_ITEMS = 20;\n\nexport function addToCart(cart, item) {\n"
                  "  if (cart.length < MAX_ITEMS) cart.push(item);\n}\n",
    "js/api.js": "const API_URL = \"https://old.bakery.example/v1\";\n\n"
                 "export function fetchMenu() {\n  return fetch(API_URL + \"/menu\");\n}\n",
    "robots.txt": "User-agent: *\nDisallow: /admin\n",
}
_CLUB = {
    "members.txt": "Alice Byrne\r\nTomas Novak\r\nPriya Nair\r\nOwen Clarke\r\n",
    "rules.md": "# Rules of the rowing club\n\n1. The yearly fee is 85 euros.\n"
                "2. Guests may row twice a year.\n3. Boats must be back before sunset.\n",
    "minutes/january.md": "# January meeting\n\nPriya Nair was elected treasurer.\n"
                          "The roof of the boathouse leaks.\n",
    "minutes/february.md": "# February meeting\n\nThe regatta will be on 21 June.\n"
                           "Tomas Novak will order two new oars.\n",
    "minutes/march.md": "# March meeting\n\nThe club bought a defibrillator.\n"
                        "The next meeting is in the library.\n",
    "letters/welcome.txt": "Dear new member,\n\nWelcome to the club. "
                           "Training is on Tuesday at six.\n\nYours,\nAlice Byrne\n",
    "boats.yaml": "boats:\n  - name: Heron\n    seats: 4\n  - name: Otter\n    seats: 2\n"
                  "  - name: Pike\n    seats: 8\n",
}
_TEAMS = ("billing", "search", "mobile", "storage", "reports", "gateway", "identity", "media")
_LOG = [f"08:{n // 60:02}:{n % 60:02} INFO request {n} served in {20 + n * 7 % 50} ms"
        for n in range(400)]
_LOG[311] = "08:05:11 ERROR disk quota exceeded on volume vol-93"
_OPERATIONS = {
    "README.md": "# Operations\n\nOne folder for each service. Runbooks are in docs.\n",
    "Dockerfile": "FROM python:3.11\nWORKDIR /app\nCOPY . .\nEXPOSE 5000\n"
                  "CMD [\"python\", \"main.py\"]\n",
    "hosts.txt": "alpha.internal\nbravo.internal\ncharlie.internal\n",
    "logs/server.log": "\n".join(_LOG) + "\n",
    "docs/backups.md": "# Backups\n\nBackups run every night at 02:30.\n"
                       "They are kept for 45 days.\n",
    "docs/oncall.md": "# On call\n\nThis week: Farid Haddad\nNext week: Lena Fischer\n",
    "scripts/deploy.sh": "#!/bin/sh\nset -e\nREGION=eu-west-1\nrsync -a build/ \"$REGION:/srv\"\n",
    **{f"services/{team}/service.yaml": f"name: {team}\nreplicas: {n + 2}\nmemory: {n + 1}Gi\n"
       for n, team in enumerate(_TEAMS)},
    **{f"services/{team}/{name}": text.format(team) for team in _TEAMS for name, text in (
        ("main.py", "from handlers import handle\n\nprint(handle(\"{}\"))\n"),
        ("handlers.py", "def handle(name):\n    return name == \"{}\"\n"),
        ("NOTES.md", "# {}\n\nNothing unusual.\n"))},
    "services/media/NOTES.md": "# media\n\nThumbnails are made with ImageMagick.\n",
}
PROJECTS: dict[str, Files] = {
    "service": _SERVICE, "home": _HOME, "site": _SITE, "club": _CLUB, "operations": _OPERATIONS}

KINDS = {
    "find": [
        Job("service", "Which file defines send_receipt?", r"mail\.py", r"prices\.py"),
        Job("service", "Is there a TODO comment anywhere? Tell me where.", r"mail\.py", r"app\.py"),
        Job("home", "Which recipe uses cumin?", "soup", "pancake"),
        Job("home", "What files are in the notes folder?", r"car\.txt.*holiday\.txt", "soup"),
        Job("site", "Where is MAX_ITEMS set?", r"cart\.js", r"api\.js"),
        Job("site", "Find the file that has the function fetchMenu.", r"api\.js", r"cart\.js"),
        Job("club", "In which meeting was the defibrillator mentioned?", "march", "january"),
        Job("operations", "Which service uses ImageMagick?", "media", "billing"),
        Job("operations", "Which file mentions rsync?", r"deploy\.sh", "Dockerfile"),
    ],
    "answer": [
        Job("service", "What port does the server use, according to config.ini?", "8080"),
        Job("service", "Who maintains this project?", "Ingrid"),
        Job("service", "Which version of flask do we depend on?", r"3\.0\.2"),
        Job("service", "How do I run the tests here?", "tox -e unit"),
        Job("home", "What is Jonas Weber's phone number?", "555-0177", "555-0142"),
        Job("home", "When is the car's next service?", "14(th)? (of )?May|May 14"),
        Job("home", "How much flour goes into the pancakes?", "200"),
        Job("site", "Read about.html and tell me when the bakery was founded.", "1987"),
        Job("club", "How much is the yearly fee?", "85"),
        Job("club", "How many seats does the Otter have? See boats.yaml.",
            r"\b(2|two)\b", r"\b8\b"),
        Job("operations", "What is the error in logs/server.log?", "quota"),
        Job("operations", "How long are backups kept?", "45"),
    ],
    "create": [
        Job("service", "Create a file named CONTRIBUTORS.txt with the name Ingrid Solberg in it.",
            files={"CONTRIBUTORS.txt": holding("Ingrid Solberg")}),
        Job("service", "Write ferry/utils.py with a function double(x) that returns x * 2.",
            files={"ferry/utils.py": holding(r"def double\(x.*return (x ?\* ?2|2 ?\* ?x)")}),
        Job("home", "Make a new note, notes/dentist.txt, that says: Appointment on Friday at 10.",
            files={"notes/dentist.txt": holding("Appointment on Friday at 10")}),
        Job("home", "Start a packing list in packing.txt with socks, charger and sunscreen.",
            files={"packing.txt": holding("socks.*charger.*sunscreen")}),
        Job("site", "Create contact.html with a heading that says Contact us.",
            files={"contact.html": holding(r"<h\d>\s*Contact us\s*</h\d>")}),
        Job("site", "Add a .gitignore that ignores node_modules.",
            files={".gitignore": holding(r"(^|\n)/?node_modules/?(\n|$)")}),
        Job("club", "Create minutes/april.md and note in it that the meeting was cancelled.",
            files={"minutes/april.md": holding("cancel")}),
        Job("club", "Save the text \"Back at noon\" as sign.txt.",
            files={"sign.txt": holding("^\"?Back at noon\\.?\"?$")}),
        Job("operations", "Write a shell script scripts/hello.sh that prints hello.",
            files={"scripts/hello.sh": holding("(echo|printf) .?hello")}),
    ],
    "edit": [
        Job("service", "Change the port in config.ini to 9000",
            files={"config.ini": swapped(("8080", "9000"))}),
        Job("service", "Set debug to false in the config.",
            files={"config.ini": swapped(("true", "false"))}),
        Job("service", "Raise BASE_FARE to 15 in ferry/prices.py.",
            files={"ferry/prices.py": swapped(("= 12", "= 15"))}),
        Job("service", "Add pytest to requirements.txt.",
            files={"requirements.txt": gained("^pytest")}),
        Job("home", "Add soap to the shopping list", files={"shopping.txt": gained("soap")}),
        Job("home", "Remove eggs from shopping.txt.",
            files={"shopping.txt": swapped(("eggs\n", ""))}),
        Job("home", "In todo.md, mark \"Call the plumber\" as done.",
            files={"todo.md": swapped(("[ ] Call", "[x] Call"))}),
        Job("home", "Mei Tanaka has moved to Kyoto. Update contacts.csv.",
            files={"contacts.csv": swapped(("Osaka", "Kyoto"))}),
        Job("site", "Fix the typo in index.html: \"bred\" should be \"bread\".",
            files={"index.html": swapped(("bred", "bread"))}),
        Job("site", "Bump the version in package.json to 2.2.0.",
            files={"package.json": swapped(("2.1.0", "2.2.0"))}),
        Job("site", "Make the font size 18px in style.css.",
            files={"css/style.css": swapped(("16px", "18px"))}),
        Job("club", "Add Sofia Lind to members.txt.",
            files={"members.txt": gained("^Sofia Lind$")}),
        Job("club", "Training has moved from Tuesday to Thursday. "
            "Please update the welcome letter.",
            files={"letters/welcome.txt": swapped(("Tuesday", "Thursday"))}),
        Job("operations", "Use python:3.12 as the base image in the Dockerfile.",
            files={"Dockerfile": swapped(("3.11", "3.12"))}),
        Job("operations", "Set replicas to 10 in services/search/service.yaml.",
            files={"services/search/service.yaml": swapped(("replicas: 3", "replicas: 10"))}),
    ],
    "several steps": [
        Job("service", "In config.ini, set the host to 0.0.0.0 and the timeout to 60.",
            files={"config.ini": swapped(("localhost", "0.0.0.0"), ("= 30", "= 60"))}),
        Job("service", "Find where CHILD_AGE is defined and change it to 18.",
            files={"ferry/prices.py": swapped(("= 16", "= 18"))}),
        Job("home", "Look up the booking reference of our holiday and save it in reference.txt.",
            files={"reference.txt": holding("QX7731")}),
        Job("home", "Add butter to shopping.txt, and add \"Book a haircut\" to todo.md.",
            files={"shopping.txt": gained("butter"), "todo.md": gained("Book a haircut")}),
        Job("site", "Find the API_URL and change it to https://api.bakery.example/v2",
            files={"js/api.js": swapped(("old.bakery.example/v1", "api.bakery.example/v2"))}),
        Job("site", "Copy robots.txt to robots.old.txt.",
            files={"robots.old.txt": copy_of("robots.txt")}),
        Job("club", "Find out who was elected treasurer, and write the name to treasurer.txt.",
            files={"treasurer.txt": holding("Priya Nair")}),
        Job("operations", "In hosts.txt, replace bravo.internal with delta.internal, then tell me "
            "which host is listed first.", "alpha",
            files={"hosts.txt": swapped(("bravo", "delta"))}),
        Job("operations", "Find the script that sets REGION and change the region to us-east-2.",
            files={"scripts/deploy.sh": swapped(("eu-west-1", "us-east-2"))}),
    ],
    "no tool": [
        Job("service", "What does HTTP stand for?", "hyper ?text transfer protocol"),
        Job("home", "What is the capital of France?", "Paris"),
        Job("home", "What is 12 + 30?", "42"),
        Job("site", "Translate \"thank you\" into Spanish.", "gracias"),
        Job("club", "Hello! How are you today?", r"\w", "sorry|cannot|can't"),
        Job("operations", "Which planet is the largest in the solar system?", "Jupiter"),
    ],
}
# fmt: on
JOBS = [job for jobs in KINDS.values() for job in jobs]
HELD_OUT = JOBS[2::3]
TUNING = [job for job in JOBS if job not in HELD_OUT]
