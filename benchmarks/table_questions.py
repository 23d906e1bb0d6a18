"""Made-up tables, and model-labelled questions about them with the query that answers each.

Every third conversation is held out: nothing is to be tuned on its questions.
"""

import random
from datetime import date, timedelta

Rows = list[tuple[object, ...]]
PRICES = {
    "Kettle": 34.5,
    "Toaster": 27.9,
    "Blender": 59.0,
    "Lamp": 19.95,
    "Rug": 89.0,
    "Pillow": 14.25,
    "Spade": 22.4,
    "Hose": 17.8,
    "Hammock": 64.9,
    "Candle": 4.75,
}
_FIRST = [
    *("Ada", "Bruno", "Carla", "Dmitri", "Elif", "Farid"),
    *("Greta", "Hugo", "Ines", "Jonas", "Keiko", "Liam"),
]
_LAST = ["Novak", "Okafor", "Petrov", "Quist", "Rossi", "Sato", "Torres", "Ueda", "Varga", "Weiss"]
_PROBLEMS = (
    "Cannot log in after the password reset",
    "The invoice shows the wrong address",
    "Parcel arrived late and the box was wet",
    "Asks for a refund of a double payment",
    "The app crashes when a photo is uploaded",
)


def sales(count: int = 2000) -> Rows:
    pick = random.Random(1)
    rows: Rows = [("Date", "Region", "Product", "Customer", "Units", "Revenue")]
    for number in range(count):
        day = date(2025, 1, 1) + timedelta(number * 365 // count)
        product, units = pick.choice(list(PRICES)), pick.randint(1, 20)
        customer = f"{pick.choice(_FIRST[:6])} {pick.choice(_LAST[:6])}"
        revenue = round(units * PRICES[product] * pick.uniform(0.8, 1.2), 2)
        region = pick.choice(["North", "South", "East", "West"])
        rows.append((day.isoformat(), region, product, customer, units, revenue))
    return rows


def products() -> Rows:
    suppliers = ["Brightwell", "Corvo", "Dunmore"]
    return [("Product", "Supplier", "Weight kg")] + [
        (name, suppliers[number % 3], round(0.3 + number * 0.45, 2))
        for number, name in enumerate(PRICES)
    ]


def staff() -> Rows:
    pick = random.Random(2)
    return [("Name", "Department", "City", "Hired", "Salary", "Remote")] + [
        (
            f"{first} {last}",
            pick.choice(["Engineering", "Sales", "Support", "Finance", "Legal"]),
            pick.choice(["Lisbon", "Oslo", "Leeds"]),
            (date(2015, 1, 1) + timedelta(pick.randrange(3900))).isoformat(),
            pick.randrange(31000, 98000, 10),
            pick.choice(["yes", "no", "no"]),
        )
        for first in _FIRST
        for last in _LAST
    ]


def expenses() -> Rows:
    pick = random.Random(3)
    payees = {
        "Greenmart": "Groceries",
        "Corner Bakery": "Groceries",
        "City Rail": "Transport",
        "Fuelstop": "Transport",
        "Aqua Utility": "Bills",
        "Voltline": "Bills",
        "Odeon": "Leisure",
        "Page One Books": "Leisure",
        "Luigi's": "Eating out",
    }
    rows: Rows = [("Date", "Payee", "Category", "Amount", "Paid by")]
    for number in range(600):
        day, payee = date(2024, 1, 1) + timedelta(number * 730 // 600), pick.choice(list(payees))
        paid = (round(pick.uniform(3, 180), 2), pick.choice(["card", "cash", "transfer"]))
        rows.append((day.isoformat(), payee, payees[payee], *paid))
    return rows


def tickets() -> Rows:
    pick = random.Random(4)
    rows: Rows = [("Ticket", "Status", "Priority", "Agent", "Hours spent", "Description")]
    rare = {77: "A parrot chewed through the charging cable", 301: "Smoke came out of the printer"}
    for number in range(400):
        state = (pick.choice(["open", "closed", "closed"]), pick.choice(["low", "normal", "high"]))
        work = (pick.choice(_FIRST[6:]), round(pick.uniform(0.2, 12), 1))
        rows.append((f"T-{1000 + number}", *state, *work, rare.get(number, pick.choice(_PROBLEMS))))
    return rows


TABLES = {each.__name__: each for each in (sales, products, staff, expenses, tickets)}
_TOP = "GROUP BY 1 ORDER BY {} DESC LIMIT 1"
_JOINED = "sales JOIN products USING (product)"
# fmt: off
CONVERSATIONS: list[tuple[str, dict[str, str]]] = [
    ("sales", {"What is the total revenue?": "sum(revenue) FROM sales"}),
    ("sales", {"How many units did we sell in the West?":
               "sum(units) FROM sales WHERE region = 'West'"}),
    ("sales", {"What's the average revenue per sale?": "avg(revenue) FROM sales"}),
    ("sales", {"Which region brought in the most revenue?":
               f"region FROM sales {_TOP.format('sum(revenue)')}"}),
    ("sales", {"How much revenue came from kettles?":
               "sum(revenue) FROM sales WHERE product = 'Kettle'"}),
    ("sales", {"How many hammocks were sold?": "sum(units) FROM sales WHERE product = 'Hammock'"}),
    ("sales", {"What was the revenue in February?":
               "sum(revenue) FROM sales WHERE date LIKE '%-02-%'",
               "and in March?": "sum(revenue) FROM sales WHERE date LIKE '%-03-%'"}),
    ("sales", {"Show revenue by region.": "sum(revenue) FROM sales GROUP BY region"}),
    ("sales", {"Total revenue in the North?": "sum(revenue) FROM sales WHERE region = 'North'",
               "What about the South?": "sum(revenue) FROM sales WHERE region = 'South'"}),
    ("sales", {"Who are our top 3 customers by revenue?":
               "customer FROM sales GROUP BY 1 ORDER BY sum(revenue) DESC LIMIT 3"}),
    ("sales", {"How many different customers are there?": "count(DISTINCT customer) FROM sales"}),
    ("sales", {"Which product sold the most units?":
               f"product FROM sales {_TOP.format('sum(units)')}"}),
    ("sales", {"How much did Carla Rossi spend with us?":
               "sum(revenue) FROM sales WHERE customer = 'Carla Rossi'"}),
    ("sales", {"How many sales were over 1000?": "count(*) FROM sales WHERE revenue > 1000"}),
    ("sales", {"What was the revenue from lamps in the East?":
               "sum(revenue) FROM sales WHERE product = 'Lamp' AND region = 'East'"}),
    ("sales products", {"What is the total revenue of products supplied by Corvo?":
                        f"sum(revenue) FROM {_JOINED} WHERE supplier = 'Corvo'"}),
    ("sales products", {"Which supplier's products earned the most revenue?":
                        f"supplier FROM {_JOINED} {_TOP.format('sum(revenue)')}"}),
    ("sales products", {"How many units of Dunmore products did we sell?":
                        f"sum(units) FROM {_JOINED} WHERE supplier = 'Dunmore'"}),
    ("staff", {"How many people work in Finance?":
               "count(*) FROM staff WHERE department = 'Finance'"}),
    ("staff", {"Who has the highest salary?": "name FROM staff ORDER BY salary DESC LIMIT 1"}),
    ("staff", {"What is the average salary in Engineering?":
               "avg(salary) FROM staff WHERE department = 'Engineering'"}),
    ("staff", {"What does Greta Sato earn?": "salary FROM staff WHERE name = 'Greta Sato'"}),
    ("staff", {"How many were hired in 2020?": "count(*) FROM staff WHERE hired LIKE '2020%'"}),
    ("staff", {"Which city is Hugo Varga in?": "city FROM staff WHERE name = 'Hugo Varga'"}),
    ("staff", {"How many employees work remotely?": "count(*) FROM staff WHERE remote = 'yes'",
               "And just in Oslo?": "count(*) FROM staff WHERE remote = 'yes' AND city = 'Oslo'"}),
    ("staff", {"Who has been here the longest?": "name FROM staff ORDER BY hired LIMIT 1"}),
    ("staff", {"Which department has the most people?":
               f"department FROM staff {_TOP.format('count(*)')}"}),
    ("staff", {"What is the total payroll for Leeds?":
               "sum(salary) FROM staff WHERE city = 'Leeds'"}),
    ("expenses", {"How much did I spend on groceries?":
                  "sum(amount) FROM expenses WHERE category = 'Groceries'"}),
    ("expenses", {"How much did I spend in 2025?":
                  "sum(amount) FROM expenses WHERE date LIKE '2025%'",
                  "and in 2024?": "sum(amount) FROM expenses WHERE date LIKE '2024%'"}),
    ("expenses", {"What was my biggest expense?": "max(amount) FROM expenses"}),
    ("expenses", {"How many times did I pay cash?":
                  "count(*) FROM expenses WHERE paid_by = 'cash'"}),
    ("expenses", {"Which category costs me the most?":
                  f"category FROM expenses {_TOP.format('sum(amount)')}"}),
    ("expenses", {"How much went on transport in June 2024?":
                  "sum(amount) FROM expenses WHERE category = 'Transport' "
                  "AND date LIKE '2024-06%'"}),
    ("expenses", {"What do I pay at Luigi's on average?":
                  "avg(amount) FROM expenses WHERE payee LIKE 'Luigi%'"}),
    ("expenses", {"How much have I paid Voltline altogether?":
                  "sum(amount) FROM expenses WHERE payee = 'Voltline'"}),
    ("tickets", {"How many tickets are still open?":
                 "count(*) FROM tickets WHERE status = 'open'"}),
    ("tickets", {"Which ticket mentions a parrot?":
                 "ticket FROM tickets WHERE description LIKE '%parrot%'"}),
    ("tickets", {"Who handled the ticket about smoke from a printer?":
                 "agent FROM tickets WHERE description LIKE '%smoke%'"}),
    ("tickets", {"Which agent spent the most hours in total?":
                 f"agent FROM tickets {_TOP.format('sum(hours_spent)')}"}),
    ("tickets", {"How many tickets are about a refund?":
                 "count(*) FROM tickets WHERE description LIKE '%refund%'"}),
    ("tickets", {"How many high priority tickets are open?":
                 "count(*) FROM tickets WHERE priority = 'high' AND status = 'open'"}),
    ("tickets", {"Who is the agent on T-1203?": "agent FROM tickets WHERE ticket = 'T-1203'"}),
    ("tickets", {"How many hours did Keiko spend?":
                 "sum(hours_spent) FROM tickets WHERE agent = 'Keiko'"}),
    ("tickets", {"On average, how long does a low priority ticket take?":
                 "avg(hours_spent) FROM tickets WHERE priority = 'low'"}),
]
# fmt: on
HELD_OUT = CONVERSATIONS[2::3]
TUNING = [each for each in CONVERSATIONS if each not in HELD_OUT]
