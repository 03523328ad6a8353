-- Applies a batch of changes atomically.
-- KEYS: the format key, then each change's document and its space's index.
-- ARGV: our format version, then for each change: its key, ttl (-1 for none), replace (0 or 1), and the counts of
-- expected, set and removed fields, followed by those fields. An expected value has "=" before it; "" means absent.
-- Returns 1 if applied, 0 if an expectation failed, or the stored format version negated if that is newer.

local format = tonumber(redis.call("GET", KEYS[1]) or "0")
if format > tonumber(ARGV[1]) then
  return -format
end

local changes = {}
local at = 2
for k = 2, #KEYS, 2 do
  local change = {
    document = KEYS[k],
    index = KEYS[k + 1],
    key = ARGV[at],
    ttl = tonumber(ARGV[at + 1]),
    replace = ARGV[at + 2] == "1",
  }
  change.sets = at + 6 + 2 * tonumber(ARGV[at + 3])
  change.removals = change.sets + 2 * tonumber(ARGV[at + 4])
  change.past = change.removals + tonumber(ARGV[at + 5])
  for i = at + 6, change.sets - 1, 2 do
    local found = redis.call("HGET", change.document, ARGV[i])
    if (found and "=" .. found or "") ~= ARGV[i + 1] then
      return 0
    end
  end
  changes[#changes + 1] = change
  at = change.past
end

-- A server that is out of memory refuses only a script's first write, so this one stands for the whole batch.
redis.call("SET", KEYS[1], ARGV[1])

local time = redis.call("TIME")
local now_us = time[1] .. string.format("%06d", time[2])
for _, change in ipairs(changes) do
  if change.replace then
    redis.call("DEL", change.document)
  end
  for i = change.sets, change.removals - 1, 2 do
    redis.call("HSET", change.document, ARGV[i], ARGV[i + 1])
  end
  for i = change.removals, change.past - 1 do
    redis.call("HDEL", change.document, ARGV[i])
  end
  if redis.call("EXISTS", change.document) == 0 then
    redis.call("ZREM", change.index, change.key)
  else
    redis.call("ZADD", change.index, "NX", now_us, change.key)
    if change.ttl < 0 then
      redis.call("PERSIST", change.document)
    else
      redis.call("EXPIRE", change.document, change.ttl)
    end
  end
end
return 1
