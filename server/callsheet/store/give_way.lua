-- Erases documents that give way, in their order. A server that is out of memory allows every command used here.
-- KEYS: the format key, and the index of documents that give way.
-- ARGV: our format version, the prefix of all keys, how many to erase, then the documents that must stay.
-- Returns how many it erased.

if tonumber(redis.call("GET", KEYS[1]) or "0") > tonumber(ARGV[1]) then
  return 0
end

local prefix, wanted = ARGV[2], tonumber(ARGV[3])
local is_spared = {}
for i = 4, #ARGV do
  is_spared[ARGV[i]] = true
end

local erased = 0
for _, document in ipairs(redis.call("ZRANGE", KEYS[2], 0, wanted + #ARGV)) do
  if erased < wanted and not is_spared[document] then
    local space, key = string.match(string.sub(document, #prefix + 1), "^([^:]+):(.*)$")
    -- UNLINK would free the memory later, and the write that waits for it would be refused again.
    redis.call("DEL", document)
    redis.call("ZREM", KEYS[2], document)
    redis.call("ZREM", prefix .. "index:" .. space, key)
    erased = erased + 1
  end
end
return erased
