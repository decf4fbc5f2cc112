# Sidekiq's jobs, which note their runs in a folder. Run by itself with a step's name, this is their client.
require "sidekiq"
require "sidekiq/api"

FOLDER = ENV.fetch("FOLDER")

class Wait
  include Sidekiq::Worker

  def perform
    Dir.mkdir("#{FOLDER}/started")
    sleep 0.01 until File.exist?("#{FOLDER}/gate")
  end
end

class Note
  include Sidekiq::Worker

  def perform(name)
    File.write("#{FOLDER}/ran-#{name}", "")
  end
end

class FailOnce
  include Sidekiq::Worker

  def perform
    return File.write("#{FOLDER}/ran-retried", "") if File.exist?("#{FOLDER}/failed")

    File.write("#{FOLDER}/failed", "")
    raise "not yet"
  end
end

case $PROGRAM_NAME == __FILE__ && ARGV.first
when "enqueue"
  FailOnce.perform_async
  Wait.perform_async
  Note.perform_in(1, "scheduled")
  100.times { |number| Note.perform_async(number) }
when "retry"
  puts Sidekiq::Queue.new.size, Sidekiq::RetrySet.new.size
  Sidekiq::RetrySet.new.retry_all
end
