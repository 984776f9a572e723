-- | Prints its own stack, and then waits for a line. SIGQUIT (Ctrl-\) shows where it is.
module Main where

import Control.Monad (void)
import Data.Maybe (fromMaybe)
import Foreign.C (CInt (..))
import GHC.ExecutionStack (showStackTrace)
import System.IO (hFlush, isEOF, stdout)

foreign import ccall unsafe "outwards_report_on_signal"
  reportOnSignal :: CInt -> IO CInt

sigQUIT :: CInt
sigQUIT = 3

{-# NOINLINE inner #-}
inner :: Int -> IO Int
inner n = do
  trace <- showStackTrace
  putStr (fromMaybe "no trace\n" trace)
  return $! n + 1

{-# NOINLINE outer #-}
outer :: Int -> IO Int
outer n = do
  result <- inner (n + 1)
  return $! result * 2

main :: IO ()
main = do
  void (reportOnSignal sigQUIT)
  outer 1 >>= print
  hFlush stdout
  void isEOF
