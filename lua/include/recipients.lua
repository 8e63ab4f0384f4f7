--[[ recipients: each recipient's latest sends, for `find` and `purge`.
    u:<recipient>  one list of triples, oldest first: id, end of its record, whether it is live;
                   a first id of '' means that live sends have been left out
]]
--! include state

local recipients = {}
do
  local MOST = 16

  local function note(key, id, ends, live)
    local old, new, latest = state.get(key), {}, ends
    local overflow_ends = old[1] == '' and old[2] or 0
    for i = old[1] == '' and 4 or 1, #old, 3 do
      if old[i] ~= id and old[i + 1] > now then
        if #old - i >= 3 * (MOST - 1) then
          if old[i + 2] then overflow_ends = max(overflow_ends, old[i + 1]) end
        else
          local n = #new
          new[n + 1], new[n + 2], new[n + 3] = old[i], old[i + 1], old[i + 2]
          latest = max(latest, old[i + 1])
        end
      end
    end
    local n = #new
    new[n + 1], new[n + 2], new[n + 3] = id, ceil(ends), live
    state.set(key, overflow_ends > now and { '', overflow_ends, false, unpack(new) } or new)
    state.keep(key, max(latest, overflow_ends))
  end

  function recipients.note(send, ends, live)
    for _, target in ipairs(send.targets) do note('u:' .. target[1], send.id, ends, live) end
  end

  -- The ids, newest first, and whether every queued send is among them.
  function recipients.sends_to(recipient)
    local list, ids = state.get('u:' .. recipient), {}
    for i = #list - 2, 1, -3 do
      if list[i] ~= '' then ids[#ids + 1] = list[i] end
    end
    return ids, list[1] ~= '' or list[2] <= now
  end
end
