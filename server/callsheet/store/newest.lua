-- Lists one field of a space's newest documents, passing over those that have expired or lack the field.
-- KEYS: the format key, the key that exists during a migration, and the space's index.
-- ARGV: the prefix of the space's documents, the field's name, the limit, and optionally the key to list from.
-- Returns the values of the first two keys, and the pairs of key and value.

local state = redis.call("MGET", KEYS[1], KEYS[2])
local prefix, name, limit, before = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]
local found, rank = {}, 0
if before then
  local rank_of_before = redis.call("ZREVRANK", KEYS[3], before)
  if not rank_of_before then
    return { state, found }
  end
  rank = rank_of_before + 1
end

while #found < limit do
  local keys = redis.call("ZREVRANGE", KEYS[3], rank, rank + limit - #found - 1)
  if #keys == 0 then
    break
  end
  for _, key in ipairs(keys) do
    local value = redis.call("HGET", prefix .. key, name)
    if value then
      found[#found + 1] = { key, value }
    end
  end
  rank = rank + #keys
end
return { state, found }
