// Spends its time in one function. With "crash", it is aborted there.
const lastSignal = process.argv[2] === 'crash' ? 6 : 0;

/** @param {number} rounds @param {number} signal @returns {number} */
function hotLoop(rounds, signal) {
    let sum = 0;
    for (let i = 0; i < rounds; i++) sum += Math.sqrt(i);
    // Signal 0 does nothing. A branch that was never taken would undo the function's optimisation.
    process.kill(process.pid, signal);
    return sum;
}

for (let turn = 1500; turn >= 0; turn--) hotLoop(1e5, turn === 0 ? lastSignal : 0);
