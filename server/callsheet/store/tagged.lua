-- Lists one field of the newest documents that have all of some tags. It walks the index of the rarest tag.
-- KEYS: the format key, the key that exists during a migration, the space's index, and each tag's index.
-- ARGV: the prefix of the space's documents, the field's name, the limit, the key to list from or "", and the tags.
-- Returns the values of the first two keys, and the pairs of key and value.

local state = redis.call("MGET", KEYS[1], KEYS[2])
local prefix, name, limit, before = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]
local found, rank, rarest = {}, 0, KEYS[4]
for i = 5, #KEYS do
  if redis.call("ZCARD", KEYS[i]) < redis.call("ZCARD", rarest) then
    rarest = KEYS[i]
  end
end
if before ~= "" then
  local created_at = redis.call("ZSCORE", KEYS[3], before)
  if not created_at then
    return { state, found }
  end
  rank = redis.call("ZCOUNT", rarest, created_at, "+inf")
end

local function has_all(values)
  for _, value in ipairs(values) do
    if not value then
      return false
    end
  end
  return true
end

while #found < limit do
  local keys = redis.call("ZREVRANGE", rarest, rank, rank + limit - #found - 1)
  if #keys == 0 then
    break
  end
  for _, key in ipairs(keys) do
    local values = redis.call("HMGET", prefix .. key, name, unpack(ARGV, 5))
    if has_all(values) then
      found[#found + 1] = { key, values[1] }
    end
  end
  rank = rank + #keys
end
return { state, found }
