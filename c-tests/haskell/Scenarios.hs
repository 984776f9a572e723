{-# LANGUAGE BangPatterns #-}

-- | Builds the stack that the argument names, and has probe.c print it. Everything is exported,
-- so that the functions have symbols without -g.
module Main where

import Control.Concurrent
import Control.Exception
import Control.Monad
import Data.List (foldl', sort)
import Foreign (FunPtr, Ptr, xor)
import Foreign.C (CInt (..))
import GHC.Conc
import GHC.ExecutionStack
import System.Environment
import System.IO.Unsafe (unsafePerformIO)
import System.Mem
import Wide (wide)

foreign import ccall unsafe "print_trace" printTrace :: Int -> Int

foreign import ccall safe "print_trace" printTraceSafely :: Int -> Int

foreign import ccall safe "print_trace_later" printTraceLater :: Int -> Int

foreign import ccall unsafe "libdwPoolTake" takeSession :: IO (Ptr ())

foreign import ccall unsafe "libdwGetBacktrace" getBacktrace :: Ptr () -> IO (Ptr ())

foreign import ccall unsafe "print_chunks" printChunks :: Ptr () -> IO ()

foreign import ccall unsafe "print_damaged_traces" printDamagedTraces :: Int -> Int

foreign import ccall unsafe "fault" fault :: Int -> Int

foreign import ccall unsafe "quit" quit :: Int -> Int

foreign import ccall unsafe "outwards_report_on_signal" reportOnSignal :: CInt -> IO CInt

foreign import ccall safe "call_back" callBack :: FunPtr (IO ()) -> IO ()

foreign import ccall "wrapper" wrap :: IO () -> IO (FunPtr (IO ()))

foreign import ccall unsafe "start_samples" startSamples :: IO ()

foreign import ccall unsafe "needs_samples" needsSamples :: IO Int

foreign import ccall unsafe "print_samples" printSamples :: IO ()

{-# NOINLINE inner #-}
inner :: (Int -> Int) -> Int -> Int
inner leaf n = case leaf n of !r -> r + 1

{-# NOINLINE middle #-}
middle :: (Int -> Int) -> Int -> Int
middle leaf n = case inner leaf n of !r -> r * 2

{-# NOINLINE outer #-}
outer :: (Int -> Int) -> Int -> Int
outer leaf n = case middle leaf n of !r -> r * 3

{-# NOINLINE descend #-}
descend :: Int -> Int
descend 0 = outer printTrace 0
descend n = case descend (n - 1) of !r -> r `xor` n

{-# NOINLINE beneath #-}
beneath :: Int -> IO () -> Int
beneath 1 action = case unsafePerformIO action of () -> 0
beneath n action = case beneath (n - 1) action of !r -> r `xor` n

{-# NOINLINE work #-}
work :: Int -> Int
work n = length (show (foldl' (+) 0 (sort [toInteger (k * 7919 `mod` 1009) | k <- [n .. n + 5000]])))

-- | A trace through base's own interface, in probe.c's form.
printFromBase :: IO ()
printFromBase = do
  Just frames <- getStackTrace
  putStrLn (unwords (map functionName frames))

nested :: Int -> IO () -> IO ()
nested 0 action = action
nested n action = wrap (nested (n - 1) action) >>= callBack

force :: Int -> IO ()
force = void . evaluate

collect :: Int -> IO ()
collect n = replicateM_ 3 (force (work n) >> performGC)

ignore :: Monad m => SomeException -> m ()
ignore _ = return ()

sampling :: Int -> IO ()
sampling n = do
  force (outer work n)
  more <- needsSamples
  when (more /= 0) (sampling (n + 1))

scenario :: String -> Int -> IO ()
scenario "unsafe" n = force (outer printTrace n)
scenario "safe" n = force (outer printTraceSafely n)
scenario "base" _ = printFromBase `catch` ignore
scenario "catch" n = mask_ (force (outer printTrace n)) `catch` ignore
scenario "handler" n = throwIO Overflow `catch` \e -> ignore e >> force (outer printTrace n)
scenario "stm" n = atomically (catchSTM (((return $! outer printTrace n) >> return ()) `orElse` retry) ignore)
scenario "wide" n = force (outer (wide printTrace) n)
scenario "deep" n = force (descend (100000 * n))
scenario "callbacks" n = nested 3 (force (outer printTrace n))
scenario "moved" n = force (beneath 1 (nested 1 (force (beneath 2 (nested 2 (collect n >> force (outer printTrace n)))))))
scenario "idle" n = force (outer printTraceLater n)
scenario "idle-worker" n = do
  done <- newEmptyMVar
  _ <- forkIO (force (outer printTraceLater n) >> putMVar done ())
  takeMVar done
scenario "long" _ = force (beneath 700 printFromBase)
scenario "chunks" _ = force (beneath 700 (takeSession >>= getBacktrace >>= printChunks))
scenario "damaged" n = force (outer printDamagedTraces n)
scenario "fault" n = force (outer fault n)
scenario "quit" n = reportOnSignal 3 >> force (outer quit n)
scenario "quit-by-setting" n = force (outer quit n)
scenario "samples" n = startSamples >> sampling n >> printSamples
scenario "threads" _ = do
  done <- newEmptyMVar
  forM_ [1 .. 200] $ \n -> forkIO (force (work n) >> force (outer printTrace n) >> putMVar done ())
  replicateM_ 200 (takeMVar done)
scenario name _ = fail name

main :: IO ()
main = do
  names <- getArgs
  forM_ names (\name -> scenario name (length names))
