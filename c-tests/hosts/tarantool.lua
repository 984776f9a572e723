-- Writes and queries a database from several fibers, and takes their traces through libunwind's names.
local fiber = require('fiber')
local json = require('json')

box.cfg({ wal_dir = 'varying', memtx_dir = 'varying', log = 'varying/log' })
box.execute('CREATE TABLE words (id INT PRIMARY KEY, word STRING, size INT)')
box.execute('CREATE INDEX by_word ON words (word)')
local words = box.space.WORDS

local function fill(first)
    local refused = 0
    for batch = first, 399, 4 do
        box.begin()
        for id = batch * 200, batch * 200 + 199 do
            local word = ('k' .. id * 31 % 50000):gsub('[0-4]+', '_')
            words:insert({ id, word, #word })
        end
        box.commit()
        for _ = 1, 20 do
            refused = refused + (pcall(words.insert, words, { batch * 200, '', 0 }) and 0 or 1)
        end
    end
    return refused
end

local fibers = {}
for i = 1, 4 do
    fibers[i] = fiber.new(fill, i - 1)
    fibers[i]:set_joinable(true)
end
fiber.yield()
local traced = 0
local all = fiber.info()
for _, worker in ipairs(fibers) do
    traced = traced + (#all[worker:id()].backtrace > 3 and 1 or 0)
end
print('fibers with a trace', traced)
for _, worker in ipairs(fibers) do
    print(worker:join())
end

print(json.encode(box.execute('SELECT size, COUNT(*), MAX(word) FROM words GROUP BY size').rows))
box.snapshot()
local file = assert(io.open('words', 'w'))
for _, tuple in words.index.BY_WORD:pairs() do
    file:write(json.encode(tuple), '\n')
end
file:close()
os.exit(3)
