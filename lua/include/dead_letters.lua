-- dead_letters: the end of a dead letter's retention.
--! include outcomes

local dead_letters = {}

-- Drops up to `most` that are past the retention or the cap. Gives how many it dropped.
function dead_letters.drop_old(most)
  return 0
end
