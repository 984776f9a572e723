"""Throws in an extension, loads libraries, and uses threads and children."""

import ast
import collections
import concurrent.futures
import decimal
import gzip
import hashlib
import inspect
import json
import os
import sqlite3
import subprocess
import sys

import extension


def throw(seed):
    outcomes = collections.Counter()
    callbacks = [lambda: str(seed), lambda: "word", lambda: "9" * 30, lambda: {}[seed]]
    for i in range(8000):
        try:
            outcomes[extension.parse(callbacks[i % 4], i % 11)] += 1
        except (ValueError, KeyError) as error:
            outcomes[repr(error)] += 1
    return outcomes


with concurrent.futures.ThreadPoolExecutor(3) as pool:
    print(list(pool.map(throw, range(3))), extension.cleanups())

tree = ast.dump(ast.parse(inspect.getsource(inspect)))
with open("tree.json.gz", "wb") as file:
    file.write(gzip.compress(json.dumps(tree.split(",")).encode(), mtime=0))
print(hashlib.sha256(tree.encode()).hexdigest())

with sqlite3.connect("words.db") as db:
    db.execute("create table words(word)")
    db.executemany("insert into words values(?)", ([word] for word in tree.split()))
    print(db.execute("select word, count(*) from words group by 1 order by 2 desc, 1 limit 5").fetchall())

print(subprocess.run(["sort"], input="b\na\n", capture_output=True, text=True), flush=True)
if os.fork() == 0:
    decimal.getcontext().prec = 3000
    print(str(decimal.Decimal(2).sqrt())[-40:], throw(7), flush=True)
    os._exit(5)
print(os.wait()[1])
sys.exit(3)
