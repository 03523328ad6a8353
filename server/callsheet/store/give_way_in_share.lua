-- Erases one caller's documents that give way, in their order. If they would not free enough, it erases none.
-- ARGV: our format version, the caller, how many bytes to free, then the documents that must stay.
-- Returns 1 if it has freed that much, or else 0.

if is_newer_format(ARGV[1]) then
  return 0
end

local index, wanted_bytes, is_spared = gives_way_of(ARGV[2]), tonumber(ARGV[3]), set_of_arguments_from(4)
local chosen, start, batch = {}, 0, 100
while wanted_bytes > 0 do
  local documents = redis.call("ZRANGE", index, start, start + batch - 1)
  if #documents == 0 then
    return 0
  end
  for _, document in ipairs(documents) do
    if wanted_bytes > 0 and not is_spared[document] then
      local _, size = owner_and_size(document)
      chosen[#chosen + 1], wanted_bytes = document, wanted_bytes - size
    end
  end
  start = start + batch
end
for _, document in ipairs(chosen) do
  erase(document)
end
return 1
