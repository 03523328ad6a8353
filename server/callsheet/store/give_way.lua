-- Erases documents that give way, in their order. A server that is out of memory allows every command used here.
-- ARGV: our format version, the highest rank to erase, how many to erase, then the documents that must stay.
-- Returns how many it erased.

if is_newer_format(ARGV[1]) then
  return 0
end

local wanted, is_spared = tonumber(ARGV[3]), set_of_arguments_from(4)
-- A score is the time of creation in microseconds, with 1e15 more for each rank after the first.
local highest_score = string.format("%.0f", (ARGV[2] - 0.5) * 1e15 + now_ms() * 1000)

local erased = 0
for _, document in ipairs(redis.call("ZRANGEBYSCORE", gives_way, "-inf", highest_score, "LIMIT", 0, wanted + #ARGV)) do
  if erased < wanted and not is_spared[document] then
    erase(document)
    erased = erased + 1
  end
end
return erased
