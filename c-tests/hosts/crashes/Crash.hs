-- | Faults in C, on a thread of the runtime's.
module Main (main) where

import Control.Concurrent (forkIO, threadDelay)
import System.IO (hPutStrLn, stderr)

foreign import ccall safe "faulting_function" fault :: IO ()

main :: IO ()
main = do
  hPutStrLn stderr "about to fault"
  _ <- forkIO fault
  threadDelay 60000000
