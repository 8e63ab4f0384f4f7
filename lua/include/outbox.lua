-- outbox: how long events stay in the stream.
--! include events

local outbox = {}

function outbox.trim()
  redis.call('XTRIM', events.KEY, 'MINID', '~', string.format('%.0f', now - plan.retention))
end

-- Whether a sink is so far behind that new sends must be refused.
function outbox.is_backed_up()
  return false
end
