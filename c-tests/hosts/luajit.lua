-- Runs the interpreter and compiled traces, calls C and is called back, and throws through both.
local ffi = require('ffi')
ffi.cdef([[
void qsort(void *, size_t, size_t, int (*)(const int *, const int *));
int snprintf(char *, size_t, const char *, ...);
]])

local function fibonacci(n)
    return n < 2 and n or fibonacci(n - 1) + fibonacci(n - 2)
end

local function words()
    local counts, sorted = {}, {}
    for i = 1, 500000 do
        local word = ('k' .. i * 31 % 50000):gsub('[0-4]+', '_')
        counts[word] = (counts[word] or 0) + 1
    end
    for word, count in pairs(counts) do
        sorted[#sorted + 1] = word .. ' ' .. count
    end
    table.sort(sorted)
    return table.concat(sorted, '\n')
end

local function through_c()
    local count, text = 20000, ffi.new('char[32]')
    local numbers = ffi.new('int[?]', count)
    for i = 0, 20 * count - 1 do
        numbers[i % count] = i * 7919 % 10007 + ffi.C.snprintf(text, 32, '%g', math.sin(i))
    end
    ffi.C.qsort(numbers, count, 4, function(a, b) return a[0] - b[0] end)
    return numbers[count / 2]
end

local function errors()
    local results = coroutine.wrap(function()
        for i = 1, 40000 do
            coroutine.yield(pcall(string.gsub, 'a', 'a', function() assert(i % 2 == 0) end))
        end
    end)
    local caught = 0
    for succeeded in results do
        caught = caught + (succeeded and 0 or 1)
    end
    return caught
end

print(fibonacci(36), through_c(), errors())
local file = assert(io.open('words', 'w'))
file:write(words())
file:close()
os.exit(3)
