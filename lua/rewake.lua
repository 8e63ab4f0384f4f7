#!lua flags=allow-oom
--[[ rewake: make the scheduler look again at sends that it has put off, since a limit was raised
  or a pause lifted. One call takes one step through one queue's lanes, or its parked sends.
  Args    none, to ask for the queues; or queue, cursor and parked (whether those);
          or finished: an id of the limits under which a whole pass has been made
  Returns queues, and limits_id: the last `finished`; or cursor: the next one, '0' at the end
  Replay  harmless
]]
--! include queue

if args.finished then redis.call('HSET', KEYS[1], 'limits_id', args.finished) end
if not args.cursor then
  local names = {}
  for i, waiting in ipairs(queue.all()) do names[i] = waiting.name end
  return call.respond({ queues = names, limits_id = redis.call('HGET', KEYS[1], 'limits_id') })
end

local key = args.parked and queue.parked_key(args.queue) or prefix .. 'o:' .. args.queue
local cursor, found = unpack(redis.call('ZSCAN', key, args.cursor, 'COUNT', 48))
for i = 1, #found, 2 do
  if not args.parked then
    tree.offer(found[i], now)
  elseif sends.load(found[i]).place == 'parked' then
    queue.park(sends.load(found[i]), now)
  end
end
return call.respond({ cursor = cursor })
