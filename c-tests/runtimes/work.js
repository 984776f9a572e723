// Spends its time in one function. With "crash", it is aborted there.
const mode = process.argv[2];

/** @param {number} rounds @param {boolean} isLast @returns {number} */
function hotLoop(rounds, isLast) {
    let sum = 0;
    for (let i = 0; i < rounds; i++) sum += Math.sqrt(i);
    if (isLast && mode === 'crash') process.kill(process.pid, 'SIGABRT');
    return sum;
}

for (let turn = 1500; turn >= 0; turn--) hotLoop(1e5, turn === 0);
