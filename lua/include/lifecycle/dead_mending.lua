--[[ dead_mending: brings the index of dead letters (see dead_index.lua) into step with `dead`.
  The index starts with a copy of `dead`. A letter that only one of them has shifts every rank after
  it, so comparing their last ranks shows whether they differ, and a binary search shows where.
  That finds new letters, and whatever a release without the index has added or removed.
  Only a letter that is dated far back, with as many removed, can leave the last ranks alike. So
  `tend` also compares a rank at random.
]]
--! include call, dead_index, outcomes, sends

local dead_mending = {}
do
  local LAST_RANKS, MOST_CHANGES = 32, 100

  local function position_in(member)
    return string.match(member, '^!(%S+ %S+)')
  end

  local function positions(from, count)
    local found = redis.call('ZRANGE', outcomes.DEAD, from, from + count - 1, 'WITHSCORES')
    local list = {}
    for i = 1, #found, 2 do list[#list + 1] = dead_index.position(found[i + 1], found[i]) end
    return list
  end

  local function differ_at(rank)
    return position_in(redis.call('ZRANGE', dead_index.KEY, rank, rank)[1]) ~= positions(rank, 1)[1]
  end

  local function first_in_doubt(indexed, chance)
    local low, high = 0, max(indexed - LAST_RANKS, 0)
    local sampled = chance and floor(chance * high)
    if sampled and high > 0 and differ_at(sampled) then high = sampled end
    if high == 0 or not differ_at(high) then return high end
    while low < high do
      local middle = floor((low + high) / 2)
      if differ_at(middle) then high = middle else low = middle + 1 end
    end
    return low
  end

  local function add(position)
    local send, about = sends.load(string.match(position, ' (.*)')), '  '
    if send and send.route then
      about = string.format(' %s:%s:%s %s',
        send.route, send.class, send.reason or '', send.tenant_name and send.tenant or '')
    end
    local scored = {}
    for i, member in ipairs(dead_index.members('!' .. position .. about)) do
      scored[2 * i - 1], scored[2 * i] = 0, member
    end
    redis.call('ZADD', dead_index.KEY, unpack(scored))
  end

  local function is_current(position)
    local id = string.match(position or '', ' (.*)')
    local score = id and redis.call('ZSCORE', outcomes.DEAD, id)
    return score and dead_index.position(score, id) == position
  end

  -- Makes one stretch of ranks agree. Gives how many letters it added or removed.
  local function mend_stretch(chance, most)
    local indexed = redis.call('ZLEXCOUNT', dead_index.KEY, '-', '("')
    local from, length, changes = first_in_doubt(indexed, chance), LAST_RANKS + most, 0
    local copied = indexed > 0
      and redis.call('ZRANGE', dead_index.KEY, from, min(from + length, indexed) - 1) or {}
    local actual, is_actual, is_copied = positions(from, length), {}, {}
    for _, position in ipairs(actual) do is_actual[position] = true end
    for _, member in ipairs(copied) do
      local position = position_in(member)
      if position and is_actual[position] or is_current(position) then
        is_copied[position] = true
      else
        dead_index.remove(member)
        changes = changes + 1
      end
    end
    for _, position in ipairs(actual) do
      if changes >= most or changes > 0 and call.has_done_enough() then break end
      if not is_copied[position] and not dead_index.first_member(position) then
        add(position)
        changes = changes + 1
      end
    end
    return changes
  end

  -- Does a few milliseconds of work at most. Gives whether the index is then in step.
  -- `chance` is a random number from 0 to 1, if a rank is to be sampled.
  -- `most` lowers the number of letters added, for a caller that has done other work.
  function dead_mending.step(chance, most)
    local left = most or MOST_CHANGES
    while left > 0 do
      local changes = mend_stretch(chance, left)
      if changes == 0 then return true end
      left = left - max(changes, MOST_CHANGES / 4)
    end
    return false
  end
end
