"""Writes the grammar of a SELECT that knows the real names of tables and columns."""

from collections.abc import Iterable, Sequence

from termchat.tables.database import SqlTable

# A name that the query itself has given may stand only where it is used last. What needs more
# than this can begin with WITH, which a small model does not reach for.
_GRAMMAR = r"""
root ::= select ";" | "WITH " [^;]+ ";"
select ::= core (s "UNION " "ALL "? core)* order? (s "LIMIT " number (" OFFSET " number)?)?
core ::= "SELECT " "DISTINCT "? item ("," s item)* s "FROM " source join* where? group?
item ::= (prefix? "*") | expression (as name)?
source ::= (table | "(" select ")") (as name | " " alias)?
join ::= s ("LEFT " | "INNER ")? "JOIN " source s ("ON " expression | "USING (" column ")")
where ::= s "WHERE " expression
group ::= s "GROUP BY " key ("," s key)* (s "HAVING " key (operator expression)?)?
order ::= s "ORDER BY " key direction? ("," s key direction?)*
key ::= expression | name
direction ::= " ASC" | " DESC"
expression ::= test (operator test)*
operator ::= " "? ([-+*/=<>] | [<>!] "=" | "<>" | "||") " "? | s ("AND " | "OR ")
test ::= "NOT "? term (" NOT"? match | " IS " "NOT "? "NULL")?
pattern ::= "'%" ([^'\n] | "''")+ "%'" | "'" [^'%\n] ([^'\n] | "''")* "'"
match ::= " LIKE " pattern | " IN (" (select | list) ")" | " BETWEEN " term
term ::= prefix? column | "-"? number | string | "(" (select | expression) ")" | call | case
call ::= function "(" ("*" | "DISTINCT "? list) ")" | "CAST(" expression as ("REAL" | "INTEGER") ")"
case ::= "CASE" (s "WHEN " expression " THEN " expression)+ (s "ELSE " expression)? s "END"
list ::= expression ("," " "? expression)*
prefix ::= (table | alias) "."
alias ::= [a-zA-Z] [0-9]?
as ::= " AS " | " as "
name ::= [a-zA-Z] [a-zA-Z0-9_]{0,40}
number ::= [0-9]{1,15} ("." [0-9]{1,9})?
string ::= "'" ([^'\n] | "''")* "'"
s ::= " " | "\n" " "{0,4}
"""
_FUNCTIONS = "count sum avg min max round abs lower upper length substr strftime date julianday"


def query_grammar(tables: Sequence[SqlTable]) -> str:
    """Return it as GBNF."""
    rules = {
        "table": _any_of(table.name for table in tables),
        "column": _any_of(column.name for table in tables for column in table.columns),
        "function": _any_of(f"{_FUNCTIONS} {_FUNCTIONS.upper()} COALESCE".split()),
    }
    return _GRAMMAR.lstrip() + "".join(f"{name} ::= {body}\n" for name, body in rules.items())


def _any_of(names: Iterable[str]) -> str:
    return " | ".join(f'"{name}"' for name in dict.fromkeys(names))
